package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

func TestFolderIsHeldByOneProcess(t *testing.T) {
	r := newRig(t)
	if _, err := Lock(r.disk.Boot(), dataDir); !errors.Is(err, disk.ErrLocked) {
		t.Fatalf("a second lock gave %v", err)
	}
	r.must(r.folder.Close())
	_, err := Lock(r.disk.Boot(), dataDir)
	r.must(err)
}

func (r *rig) contents() map[string]string {
	contents := map[string]string{}
	for path := range r.disk.Files(dataDir) {
		content, err := r.disk.ReadFile(path)
		r.must(err)
		contents[path] = string(content)
	}
	return contents
}

// makeNewer raises the version in a file's first header. Blocks and cursors both
// keep it at offset 8, where the CRC at offset 4 begins to count.
func (r *rig) makeNewer(path string, headerSize int, seed block.Seed) {
	content, err := r.disk.ReadFile(path)
	r.must(err)
	content[8] = 9
	binary.LittleEndian.PutUint32(content[4:], crc32.Update(uint32(seed), crc32.MakeTable(crc32.Castagnoli), content[8:headerSize]))
	r.must(r.disk.WriteFile(path, content))
}

func TestFolderOfANewerReleaseIsRefusedUntouched(t *testing.T) {
	for _, kind := range []string{"segment", "cursor"} {
		r := newRig(t)
		r.must(errors.Join(r.push(10), r.cursor.Sync(), r.folder.Close()))
		segments, err := wab.List(r.process, r.log.Dir)
		r.must(err)
		path, headerSize, seed := r.stream.Layout.Cursor("sink", 0), 64, block.Seed(0)
		if kind == "segment" {
			path, headerSize, seed = r.log.Dir+"/"+segments[0].Name(), block.HeaderSize, segments[0].Seed()
		}
		r.makeNewer(path, headerSize, seed)
		before := r.contents()
		for range 2 { // the first refusal must let go of the lock
			if _, err := Lock(r.disk.Boot(), dataDir); !block.IsNewer(err) || !strings.Contains(err.Error(), path) {
				t.Errorf("a newer %s gave %v, want a refusal that names %s", kind, err, path)
			}
		}
		if !maps.Equal(r.contents(), before) {
			t.Errorf("the folder with a newer %s was changed", kind)
		}
	}
}

func TestForgetThatACrashInterruptsRemovesAllOrNothing(t *testing.T) {
	for name, sink := range map[string]string{"a sink": "sink", "a stream": ""} {
		for steps, finished := 0, false; !finished; steps++ {
			r := newRig(t)
			_, err := r.reject(1)
			r.must(errors.Join(err, r.push(10), r.cursor.Sync()))
			dir := r.stream.Layout.Dir
			if sink != "" {
				dir = r.stream.Layout.Sink(sink)
			}
			before := r.disk.Files(dir)
			r.disk.Inject(simdisk.Script(simdisk.Rule{Skip: steps, Times: 1, Fault: simdisk.Fault{Kind: simdisk.Kill}}))
			if sink == "" {
				finished = r.folder.ForgetStream("events") == nil
			} else {
				finished = r.folder.MarkAbsent("events", sink) == nil
			}
			r.disk.Inject(nil)
			if finished {
				r.disk.SetSurvival(simdisk.KeepNothing)
				r.disk.PowerCut()
			}
			if left := r.disk.Files(dir); len(left) > 0 && (finished || !maps.Equal(left, before)) {
				t.Fatalf("%s, after %d steps: left %v of %v", name, steps, left, before)
			}
			if got := r.restart().sink.Backlog(); sink != "" && got != 4 {
				t.Fatalf("forgetting a sink left %d of the stream's 4 records", got)
			}
			for path := range r.disk.Files(dataDir) {
				if strings.Contains(path, forgottenName) {
					t.Fatalf("%s, after %d steps: the next start left %s", name, steps, path)
				}
			}
		}
	}
}
