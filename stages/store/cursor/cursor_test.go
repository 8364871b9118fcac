package cursor

import (
	"bytes"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

const testPath = "/shard-0.cursor"

// stateAt has three pending batches if seq is odd, and else one.
func stateAt(seq uint64) State {
	return State{wab.Position{Segment: 7, Run: sinksdk.Run{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, Seq: seq}, []uint64{seq + 5, seq + 6, seq + 300}[:1+seq%2*2]}
}

// TestCursorNeverFallsBehindWhatWasSaved also shows that it never holds a state
// that it was not given.
func TestCursorNeverFallsBehindWhatWasSaved(t *testing.T) {
	faults := []simdisk.Kind{simdisk.IOError, simdisk.NoSpace, simdisk.ShortWrite, simdisk.LostSync, simdisk.EvictedSync}
	rapid.Check(t, func(t *rapid.T) {
		medium := simdisk.New(rapid.Uint64().Draw(t, "seed"))
		process := medium.Boot()
		file, _ := Load(process, testPath)
		var given, written, saved uint64
		restart := func(least uint64) {
			medium.Inject(nil)
			process = medium.Boot()
			var err error
			if file, err = Load(process, testPath); err != nil {
				t.Fatal(err)
			}
			got := file.State()
			if got.Seq < least || got.Seq > given || !file.IsLost() && !got.Equal(stateAt(got.Seq)) {
				t.Fatalf("loaded %+v (%v), want a state from %d to %d", got, err, least, given)
			}
			written = got.Seq
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": func(*rapid.T) {
				if given, written = given+1, saved; file.Write(stateAt(given)) == nil {
					written = given
				}
			},
			"save": func(*rapid.T) {
				if given, written = given+1, saved; file.Save(stateAt(given)) == nil {
					written, saved = given, given
				}
			},
			"fail once": func(t *rapid.T) {
				fault := simdisk.Fault{Kind: rapid.SampledFrom(faults).Draw(t, "fault")}
				medium.Inject(simdisk.Script(simdisk.Rule{Skip: rapid.IntRange(0, 2).Draw(t, "after"), Times: 1, Fault: fault}))
			},
			"kill":      func(*rapid.T) { process.Kill(); restart(written) },
			"cut power": func(*rapid.T) { medium.PowerCut(); restart(saved) },
		})
	})
}

func twoSlots(older, newer slot) []byte {
	content := make([]byte, 2*slotStride)
	newer.encode(content)
	older.encode(content[slotStride:])
	return content
}

func TestAnyFlippedBitLeavesTheOtherSlot(t *testing.T) {
	older, newer := slot{stateAt(2), 1}, slot{stateAt(3), 2}
	for bit := range 8 * fileSize {
		content, want := twoSlots(older, newer), newer
		if content[bit/8] ^= 1 << (bit % 8); bit/8 < slotSize+2*lengthSize {
			want = older
		}
		if got, _, err := decode(content); err != nil || !got.Equal(want.State) {
			t.Fatalf("bit %d: got %+v, %v", bit, got, err)
		}
	}
}

func TestLayoutOfVersion1IsFixed(t *testing.T) {
	const want = "50534355f51368c10100000000000102030405060708090a" +
		"03000000000000000700000000000000020100000000000007010000000000000000000000000000"
	encoded := make([]byte, slotSize)
	slot{stateAt(0x0102), 3}.encode(encoded)
	if got := hex.EncodeToString(encoded); got != want || slotStride != 512 {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestLayoutOfVersion2IsFixed(t *testing.T) {
	const want = "505343552bc365960200000000000102030405060708090a" +
		"0300000000000000070000000000000003010000000000000801000000000000020000002a5b3573" + "0100000026010000"
	encoded := make([]byte, slotStride)
	if got := hex.EncodeToString(encoded[:slot{stateAt(0x0103), 3}.encode(encoded)]); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestOnlyAPositionInsideAPendingBatchSplitsIt(t *testing.T) {
	state := stateAt(1)
	for seq, want := range map[uint64]bool{3: true, 6: false, 7: false, 8: true, 301: false, 302: false} {
		if got := state.IsSplitBy(wab.Position{Run: state.Run, Seq: seq}); got != want || state.IsSplitBy(wab.Position{Seq: seq}) {
			t.Errorf("%d: got %v", seq, got)
		}
	}
}

func FuzzDecode(f *testing.F) {
	sound := twoSlots(slot{stateAt(2), 1}, slot{stateAt(4), 2})
	f.Add(twoSlots(slot{}, slot{stateAt(1), 3})[:slotStride], sound[slotStride:], uint8(0), uint16(fileSize))
	f.Add(sound[:slotSize], sound[slotStride:], uint8(3), uint16(fileSize))
	f.Add(sound[:slotSize], []byte(magic), uint8(0), uint16(slotSize))
	f.Fuzz(func(t *testing.T, first, second []byte, signed uint8, size uint16) {
		content := make([]byte, 2*slotStride)
		for i, input := range [][]byte{first, second} {
			b := content[i*slotStride:][:slotStride]
			copy(b, input)
			if signed&(1<<i) != 0 { // a fuzzer would never guess them
				le.PutUint32(b[atLaterCRC:], crc32.Checksum(b[slotSize:min(slotStride, slotSize+lengthSize*int(b[atLaterCount]))], castagnoli))
				le.PutUint32(b[atCRC:], crc32.Checksum(b[atVersion:slotSize], castagnoli))
			}
		}
		content = content[:min(len(content), int(size))]
		var sound []int
		var isNewer bool
		for i := 0; i < 2 && i*slotStride+slotSize <= len(content); i++ {
			if b := content[i*slotStride:]; bytes.HasPrefix(b, []byte(magic)) && le.Uint32(b[atCRC:]) == crc32.Checksum(b[atVersion:slotSize], castagnoli) {
				isNewer = isNewer || b[atVersion] != 1 && b[atVersion] != 2
				if _, isSound := decodePending(b); isSound {
					sound = append(sound, i)
				}
			}
		}
		got, index, err := decode(content)
		if block.IsNewer(err) != isNewer || !isNewer && errors.Is(err, errNoSlot) != (len(sound) == 0) {
			t.Fatalf("the slots %v are sound, and the error is %v", sound, err)
		}
		if err != nil {
			if !got.Equal(State{}) || got.generation != 0 {
				t.Fatalf("an unreadable cursor is at %+v, and not at the start", got)
			}
			return
		}
		again := make([]byte, slotStride)
		later, held := again[slotSize:got.encode(again)], content[index*slotStride:]
		if !slices.Contains(sound, index) || !bytes.Equal(again[atRun:atPending+8], held[atRun:atPending+8]) || !bytes.HasPrefix(held[slotSize:], later) {
			t.Fatalf("%+v is not what slot %d holds", got, index)
		}
		for _, i := range sound {
			if le.Uint64(content[i*slotStride+atGeneration:]) > got.generation {
				t.Fatalf("slot %d is newer than %+v", i, got)
			}
		}
	})
}

func TestSaveWithNothingPendingLeavesNoSlotOfVersion2(t *testing.T) {
	fsys := simdisk.New(1).Boot()
	for _, state := range []State{stateAt(1), stateAt(3), {Position: stateAt(400).Position}} {
		file, err := Load(fsys, testPath)
		if err == nil {
			err = file.Save(state)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	content, _, err := wab.ReadSmallFile(fsys, testPath, 2*slotStride)
	if err != nil || content[atVersion] != 1 || content[slotStride+atVersion] != 1 {
		t.Errorf("got %x, %v", content, err)
	}
}
