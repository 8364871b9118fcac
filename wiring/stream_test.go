package wiring

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/discard"
	"github.com/penstock-buffer/penstock/stages"
	"github.com/penstock-buffer/penstock/wiring/config"
)

func TestStreamAndSinkStopAndStartWhileTheRestRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := config.Default()
		settings.DataDir, settings.MaxDisk, settings.Streams = "/data", 1<<20, []config.Stream{{Name: "clicks"}}
		settings.Sinks = []string{"discard:#name=a", "discard:#name=b", "discard:#name=c&stream=clicks"}
		var server *Server
		environment := stages.Environment{FS: simdisk.New(1).Boot(), Offline: true}
		defer fxtest.New(t, fx.NopLogger, fx.Supply(environment), Module(settings, discard.Factory()), fx.Populate(&server)).RequireStart().RequireStop()
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		push := func(s *stream) {
			must(s.Hub.Submit(block.AppendRecord(nil, []byte("record")), 1, stages.Durable).Refusal)
			time.Sleep(time.Second)
		}
		main, clicks := server.streams[0], server.streams[1]
		a, b := main.sinks[0], main.sinks[1]

		b.halt(t.Context())
		b.unpublish()
		clicks.stopIngest()
		if !clicks.awaitIngest(t.Context()) || !clicks.halt(t.Context()) {
			t.Fatal("the stream did not end")
		}
		clicks.close()
		push(main)
		families, err := server.shared.parts.Registry.Gather()
		must(err)
		for _, family := range families {
			if text := family.String(); strings.Contains(text, `"clicks"`) || strings.Contains(text, `"b"`) {
				t.Errorf("%s still has a series of what was stopped", family.GetName())
			}
		}

		b, err = openSink(t.Context(), main, main.plan.sinks[1])
		must(err)
		b.run()
		clicks, err = openStream(t.Context(), server.shared, server.folder, clicks.plan)
		must(err)
		clicks.run()
		main.sinks[1], server.streams[1] = b, clicks
		push(clicks)
		for _, sink := range []*sink{a, b, clicks.sinks[0]} {
			if s := sink.Snapshot(); s.Delivered != 1 {
				t.Errorf("want one record delivered: %+v", s)
			}
		}
	})
}
