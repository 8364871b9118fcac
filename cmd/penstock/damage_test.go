package main_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/codecs/block"
)

func TestTornTailCostsNoAckedRecord(t *testing.T) {
	t.Parallel()
	// Each tail is made of two blocks that were written and never synced.
	for name, tear := range map[string]func(first, second []byte, seed block.Seed) []byte{
		"cut in the header": func(first, _ []byte, _ block.Seed) []byte { return first[:block.HeaderSize/2] },
		"cut in the body":   func(first, _ []byte, _ block.Seed) []byte { return first[:len(first)-1] },
		"zeroed":            func(first, _ []byte, _ block.Seed) []byte { return make([]byte, len(first)) },
		"a huge length": func(first, _ []byte, _ block.Seed) []byte {
			copy(first[28:], bytes.Repeat([]byte{0xff}, 8))
			return first
		},
		"a huge length under a good CRC": func(first, _ []byte, seed block.Seed) []byte {
			binary.LittleEndian.PutUint32(first[28:], block.MaxBody)
			binary.LittleEndian.PutUint32(first[32:], block.MaxBody)
			resign(first[:block.HeaderSize], uint32(seed))
			return first
		},
		"a later page without an earlier one": func(first, second []byte, _ block.Seed) []byte {
			return append(make([]byte, len(first)), second...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, acked, later := newSite(t, refusing, smallSegments...), series("acked", 7), series("later", 2)
			server := s.serve()
			push(t, server.Socket, acked...)
			server.Kill()
			segments := s.segments("shard-0")
			tail := segments[len(segments)-1]
			synced, unsynced := tail.lastBlock().Last(), strings.Repeat("never acked", 500)
			torn := tear(forgeBlock(tail.Segment, synced+1, synced, unsynced), forgeBlock(tail.Segment, synced+2, synced, unsynced), tail.Seed())
			write(t, tail.path, append(tail.content[:tail.lastBlock().End()], torn...))

			s.run("verify").succeeds("unsealed", "sound: 7 records")
			s.web.set(accepting)
			server = s.serve()
			push(t, server.Socket, later...)
			s.web.await(slices.Concat(acked, later))
			if damaged := server.Metric("penstock_wab_damaged_records_total"); damaged != 0 {
				t.Errorf("%v records were called damaged", damaged)
			}
		})
	}
}

type verdict struct {
	Records int `json:"records"`
	Damage  []struct {
		Path    string `json:"path"`
		Offset  int64  `json:"offset"`
		FirstID string `json:"first_id"`
		LastID  string `json:"last_id"`
	} `json:"damage"`
}

func TestFlippedBitCostsOneBlockWhichIsReportedAndKept(t *testing.T) {
	t.Parallel()
	original, records := newSite(t, refusing, smallSegments...), series("r", 33)
	ids := original.hold(records)
	for name, offset := range map[string]int64{"magic": 1, "header CRC": 5, "version": 8, "sequence number": 16, "length": 34, "body": 600} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := original.clone(t, accepting)
			segments := s.segments("shard-0")
			if len(segments) < 10 {
				t.Fatalf("only %d segments", len(segments))
			}
			third := segments[2]
			hit := third.blocks[len(third.blocks)/2]
			third.content[hit.Offset+offset] ^= 0x10
			write(t, third.path, third.content)
			lost := ids[hit.First-1]
			rest := slices.Delete(slices.Clone(records), int(hit.First-1), int(hit.First))

			found := decode[verdict](t, s.run("verify", "--json").fails("found damage in 1 place").stdout)
			if d := found.Damage[0]; found.Records != len(rest) || d.Path != third.path || d.Offset != hit.Offset || d.FirstID != lost || d.LastID != lost {
				t.Errorf("verify found %+v, want %s at %d", found, lost, hit.Offset)
			}
			wantSame(t, linesOf(s.run("cat", "--format", "lines").fails(lost, "passed over").stdout), rest)

			drained := s.drain().succeeds("1 damaged record")
			wantSame(t, s.web.got(), rest)
			if !strings.Contains(drained.stderr, lost) {
				t.Errorf("the log does not name %s: %s", lost, drained.stderr)
			}
			kept := read(t, filepath.Join(s.streamDir(), "quarantine", lost+"-"+lost+".damaged"))
			if !bytes.HasPrefix(kept, third.content[hit.Offset:hit.End()]) {
				t.Errorf("the copy of %d bytes is not the damaged block", len(kept))
			}
			s.run("verify").succeeds("already reported")
		})
	}
}

func TestMissingSegmentIsReportedAsItsRange(t *testing.T) {
	t.Parallel()
	original, records := newSite(t, refusing, smallSegments...), series("r", 12)
	ids := original.hold(records)
	for name, index := range map[string]int{"the one at the cursor": 0, "a later one": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := original.clone(t, accepting)
			gone := s.segments("shard-0")[index]
			must(t, os.Remove(gone.path))
			s.run("verify").fails("found damage in 1 place")
			s.run("cat").fails("missing", ids[gone.First-1]+" to "+ids[gone.Last-1])
			s.drain().succeeds("damaged record")
			wantSame(t, s.web.got(), slices.Delete(slices.Clone(records), int(gone.First-1), int(gone.Last)))
		})
	}
}

func TestLosingAFileWithoutRecordsAtWorstRedelivers(t *testing.T) {
	t.Parallel()
	original := newSite(t, accepting, "--segment-size", "64KiB", "--compact-after", "off")
	sinks := func(s *site) []string {
		return []string{"--sink", s.sink(), "--sink", "file://" + s.dir + "/out.txt#format=lines"}
	}
	early, held := series("early", 3), series("held", 3)
	server := original.serve(sinks(original)...)
	push(t, server.Socket, early...)
	server.AwaitDelivery()
	original.web.set(refusing)
	push(t, server.Socket, held...)
	original.awaitSpare()
	stop(t, server)

	harms := map[string]func(path string) error{
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"zeroed":  func(path string) error { return os.WriteFile(path, make([]byte, len(read(t, path))), 0o600) },
		"removed": os.Remove,
	}
	for file := range fingerprint(t, original.streamDir()) {
		if strings.HasSuffix(file, ".wab") {
			continue
		}
		for how, harm := range harms {
			t.Run(strings.ReplaceAll(file, "/", " ")+" "+how, func(t *testing.T) {
				t.Parallel()
				s := original.clone(t, accepting)
				must(t, harm(filepath.Join(s.streamDir(), file)))
				server := s.serve(sinks(s)...)
				push(t, server.Socket, "later")
				server.AwaitDelivery()
				stop(t, server)

				got, want := s.web.got(), append(slices.Clone(held), "later")
				wantSame(t, got[max(0, len(got)-len(want)):], want)
				inFile := linesOf(string(read(t, filepath.Join(s.dir, "out.txt"))))
				wantSame(t, distinct(inFile), sorted(slices.Concat(early, want)))
				warned := strings.Contains(server.Output(), `"level":"warn"`)
				if repeats := len(got) > len(want) || len(inFile) > len(early)+len(want); !warned && (repeats || strings.HasSuffix(file, ".cursor")) {
					t.Errorf("no warning, with repeats: %v", repeats)
				}
			})
		}
	}
}

func TestRemovingRecordsNeverLeadsToAReusedIDOrKey(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*site) error{
		"the newest segment": func(s *site) error { return os.Remove(slices.Max(s.files("*.wab"))) },
		"the shard":          func(s *site) error { return os.RemoveAll(filepath.Join(s.streamDir(), "shard-0")) },
		"the whole folder":   func(s *site) error { return os.RemoveAll(s.dir) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, accepting, smallSegments...)
			var ids, records []string
			for round := range 3 {
				batch := series(fmt.Sprint("round", round), 4)
				server := s.serve()
				ids, records = append(ids, push(t, server.Socket, batch...)...), append(records, batch...)
				server.AwaitDelivery()
				server.Kill() // a clean stop would leave no segment to remove
				must(t, remove(s))
			}
			wantSame(t, distinct(s.web.got()), sorted(records))
			wantSame(t, distinct(ids), sorted(ids))
			// A key may come twice only with its own records.
			if keys := s.web.snapshot(&s.web.keys); len(keys)-len(distinct(keys)) > len(s.web.got())-len(records) {
				t.Errorf("a key was reused: %q", keys)
			}
		})
	}
}

func TestNewerFormatStopsTheStartAndTouchesNothing(t *testing.T) {
	t.Parallel()
	original := newSite(t, picky, smallSegments...)
	server := original.serve()
	push(t, server.Socket, "poison")
	server.AwaitDelivery()
	original.web.set(refusing)
	push(t, server.Socket, series("held", 7)...)
	server.Kill() // so that a start would have a segment to recover
	for _, socket := range []string{"penstock.sock", "penstock.admin"} {
		must(t, os.Remove(filepath.Join(original.dir, socket)))
	}

	type header struct {
		path string
		size int
		seed uint32
	}
	segment := func(f segmentFile) header { return header{f.path, block.HeaderSize, uint32(f.Seed())} }
	for name, find := range map[string]func(*site) header{
		"the oldest segment":   func(s *site) header { return segment(s.segments("shard-0")[0]) },
		"the unsealed segment": func(s *site) header { all := s.segments("shard-0"); return segment(all[len(all)-1]) },
		"a cursor":             func(s *site) header { return header{s.files("shard-0.cursor")[0], 64, 0} },
		"a dead letter": func(s *site) header {
			return header{s.files("*.dead")[0], 68, crc32.Checksum(binary.LittleEndian.AppendUint64(nil, 1), castagnoli)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := original.clone(t, accepting)
			h := find(s)
			content := read(t, h.path)
			content[8] = 9
			resign(content[:h.size], h.seed)
			write(t, h.path, content)
			before := fingerprint(t, s.dir)

			said := []string{h.path, "format version 9", "run the newer release"}
			s.refusedStart(s.settings()...).fails(said...)
			s.drain().fails(said...)
			s.run("verify").fails(said...)
			s.run("forget", "web", "--yes").fails(said...)
			s.run("dead-letters", "drop", "--yes").fails(said...)
			if after := fingerprint(t, s.dir); !maps.Equal(before, after) || len(s.web.got()) > 0 {
				t.Errorf("the folder changed from\n%v\nto\n%v", before, after)
			}
		})
	}
}
