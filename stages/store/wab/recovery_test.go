package wab

import (
	"strconv"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/sinksdk"
)

// plantRun makes the files that a crash left of one run. Each number in the
// picture is a block of ten records, and is how far its header says that the run
// was synced. After it, "!" damages the body, and "?" wipes the header too.
// "|" begins another segment, and "sealed" gives one its final name, unless it is "removed".
func (r *rig) plantRun(picture string) *rig {
	next := uint64(1)
	for i, blocks := range strings.Split(picture, "|") {
		segment := Segment{Number: uint64(i + 1), Run: sinksdk.Run{1}, First: next}
		var content []byte
		for word := range strings.FieldsSeq(blocks) {
			if word == "sealed" || word == "removed" {
				segment.Sealed, segment.Last = true, next-1
				continue
			}
			synced, err := strconv.ParseUint(strings.TrimRight(word, "!?"), 10, 64)
			r.must(err)
			b := packed(pageSize)
			block.Finish(b, segment.Seed(), next, synced)
			switch word[len(word)-1] {
			case '!':
				b[len(b)-1]++
			case '?':
				clear(b)
			}
			content, next = append(content, b...), next+blockRecords
		}
		if !strings.Contains(blocks, "removed") {
			r.plant(segment.Name(), content)
		}
	}
	return r
}

// surveyExample is the one in Survey's comment.
const surveyExample = "0 10! 20 20 20! 20"

var recoveryCases = []struct{ name, picture, want string }{
	{"whole blocks are kept", "0 10 10", "1-30"},
	{"an empty file holds nothing", "", ""},
	{"a torn first block leaves nothing", "0!", ""},
	{"a torn last block is no damage", "0 10 20!", "1-20"},
	{"a good block goes with a torn one before it", "0 10! 10", "1-10"},
	{"a later header shows damage", "0 10? 20", "1-10 lost:11-20 21-30"},
	{"the header of a torn block shows damage", "0 10! 20!", "1-10 lost:11-20"},
	{"a wiped header shows nothing", "0 10! 20?", "1-10"},
	{"damage and then a torn write", surveyExample, "1-10 lost:11-20 21-40"},
	{"a header in the next segment shows damage", "0 10! | 20", "1-10 lost:11-20 21-30"},
	{"a torn write takes later segments with it", "0 10! | 10 10", "1-10"},
	{"a seal shows damage", "0 10! sealed", "1-10 lost:11-20"},
	{"the next segment's seal shows damage", "0 10! | 10 sealed", "1-10 lost:11-20 21-30"},
	{"a removed file is no torn write", "0 sealed | 0 removed | 0", "1-10 lost:11-20 21-30"},
	{"an empty segment's seal shows nothing", "0 10! | sealed", "1-10"},
}

func TestRecoveryTellsDamageFromATornWrite(t *testing.T) {
	for _, c := range recoveryCases {
		t.Run(c.name, func(t *testing.T) {
			newRig(t).plantRun(c.picture).open().wantRead(Position{}, c.want)
			wantAfterEveryInterruptedRecovery(t, c.picture, c.want)
		})
	}
}

// wantAfterEveryInterruptedRecovery cuts the power before each step in turn.
func wantAfterEveryInterruptedRecovery(t *testing.T, picture, want string) {
	for _, survival := range []simdisk.Survival{simdisk.KeepNothing, simdisk.KeepNames, simdisk.KeepContent} {
		for steps, finished := 0, false; !finished; steps++ {
			r, left := newRig(t).plantRun(picture), steps
			r.disk.SetSurvival(survival)
			r.disk.Inject(func(simdisk.Op) simdisk.Fault {
				if left--; left == -1 {
					r.disk.PowerCut()
				}
				return simdisk.Fault{}
			})
			_, err := Open(r.options())
			if finished = left >= 0; finished {
				r.must(err)
			}
			r.cutPower().open()
			if got := r.read(r.log.NewReader(Position{})); got != want {
				t.Fatalf("after a power cut at step %d with survival %d: read %q, want %q", steps, survival, got, want)
			}
		}
	}
}

func TestPowerCutAfterTheTrimDoesNotTurnDamageIntoATornWrite(t *testing.T) {
	// Only the last two headers show that 11-30 were synced, and both are trimmed.
	wantAfterEveryInterruptedRecovery(t, "0 10! 10 30! 30", "1-10 lost:11-20 21-30")
}

func TestSurveyFindsThePositionsOfItsExample(t *testing.T) {
	r := newRig(t).plantRun(surveyExample)
	findings, err := Survey(r.disk.Boot(), shardDir)
	r.must(err)
	if f := findings[0]; f.Last != 40 || f.End != 4*pageSize || f.Unproven != 2*pageSize {
		t.Errorf("found %+v, want the last record 40, the end after D, and unproven from C", f)
	}
}

func TestRecoveryMakesDurableWhatAFailedSyncLeftInTheCache(t *testing.T) {
	r := newRig(t).open()
	r.write(2)
	r.disk.Inject(failing(simdisk.Sync, simdisk.LostSync))
	if _, _, err := r.writer.Active().Sync(); err == nil {
		t.Fatal("the sync did not fail")
	}
	r.disk.Inject(nil)
	r.open().wantRead(Position{}, "1-20")
	r.cutPower().open().wantRead(Position{}, "1-20")
}

func TestRecordsThatAFailedRecoveryLosesAreReported(t *testing.T) {
	r := newRig(t).open()
	r.write(1)
	r.sync()
	r.write(1)
	options := r.options()
	r.disk.Inject(failing(simdisk.Sync, simdisk.EvictedSync))
	if _, err := Open(options); err == nil {
		t.Fatal("the first attempt did not fail")
	}
	r.disk.Inject(nil)
	r.openWith(options).wantRead(Position{}, "1-10 lost:11-20")
}

func TestBlockPastDamageIsAdmittedLikeAnyOther(t *testing.T) {
	r := newRig(t).plantRun("0! 10 sealed").open()
	reader, admits := r.log.NewReader(Position{}), true
	reader.Admit(func(block.Header) bool { return admits })
	if chunk, _, err := reader.Next(); chunk.Lost != blockRecords || err != nil {
		t.Fatalf("got %+v, %v", chunk, err)
	}
	admits = false
	if chunk, found, err := reader.Next(); found || err != nil {
		t.Fatalf("got %d records that were not admitted, %v", chunk.Records.Len(), err)
	}
	reader.Rest()
	admits = true
	if got := r.read(reader); got != "11-20" {
		t.Errorf("then read %q", got)
	}
}
