package file

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

func TestAWriteTakesNoMoreMemoryThanItsPayload(t *testing.T) {
	for name, payloads := range map[string][]string{
		"NULs":       {"before", strings.Repeat("\x00", expect.Large), "after"},
		"not UTF-8":  {expect.Noise(expect.Large + 1)},
		"small ones": slices.Repeat([]string{"\x00"}, 100_000),
	} {
		t.Run(name, func(t *testing.T) {
			expect.Memory(t, sinktest.Open(t, Factory(), "file://"+os.DevNull), 0, payloads...)
			place := destination("json", decodeObject)(t)
			expect.Memory(t, sinktest.Open(t, Factory(), place.URL), len(strings.Join(payloads, "")), payloads...)
			stored, err := place.Read()
			if err != nil || !slices.EqualFunc(stored, payloads, func(a []byte, b string) bool { return bytes.Equal(a, []byte(b)) }) {
				t.Errorf("the file holds other records: %v", err)
			}
		})
	}
}
