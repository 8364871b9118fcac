package deadletter

import (
	"crypto/rand"
	"maps"
	"testing"

	"go.uber.org/zap"
	"pgregory.net/rapid"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/sinksdk"
)

// storeModel is a store on a simulated disk, beside what it should hold.
type storeModel struct {
	medium *simdisk.Disk
	store  *Store
	want   map[sinksdk.ID]modelLetter
	added  uint64
}

type modelLetter struct {
	payload  string
	requeued bool
}

const modelDir = "/dead-letters"

// cutPower restarts, and returns what the disk kept.
func (m *storeModel) cutPower(t *rapid.T) map[sinksdk.ID]modelLetter {
	m.medium.Inject(nil)
	m.medium.PowerCut()
	var err error
	m.store, err = Open(Options{
		FS: m.medium.Boot(), Dir: modelDir, Random: rand.Reader, Log: zap.NewNop(),
		Report: func(string, string, int) {}, HasBacklog: true,
		Fits: func(_, _ int64) bool { return true }, IsAhead: func(sinksdk.ID) bool { return false },
	})
	if err != nil {
		t.Fatal(err)
	}
	held := map[sinksdk.ID]modelLetter{}
	for file, err := range Files(m.store.FS, modelDir) {
		if err != nil {
			t.Fatal(err)
		}
		for _, letter := range file.Letters {
			if _, twice := held[letter.ID]; twice {
				t.Fatalf("%s is held twice", letter.ID)
			}
			held[letter.ID] = modelLetter{string(letter.Payload), letter.IsRequeued()}
		}
	}
	if totals := m.store.Totals(); totals.Letters+totals.Requeued != len(held) {
		t.Fatalf("the totals are %+v for %d letters", totals, len(held))
	}
	return held
}

// change may be struck by a power cut, after which each letter must be as it was
// or as it was to become.
func (m *storeModel) change(t *rapid.T, after map[sinksdk.ID]modelLetter, change func() error) {
	m.medium.Inject(simdisk.Script(simdisk.Rule{Skip: rapid.IntRange(0, 24).Draw(t, "calls before a power cut"), Fault: simdisk.Fault{Kind: simdisk.PowerCut}}))
	if change() == nil {
		m.want = after
		return
	}
	held := m.cutPower(t)
	for seq := range m.added + 1 {
		if id := testRun.ID(seq); held[id] != m.want[id] && held[id] != after[id] {
			t.Fatalf("%s is %+v, and neither %+v nor %+v", id, held[id], m.want[id], after[id])
		}
	}
	m.want = held
}

func (m *storeModel) add(t *rapid.T) {
	var letters []Letter
	after := maps.Clone(m.want)
	for _, payload := range rapid.SliceOfN(anyPayload, 1, 4).Draw(t, "payloads") {
		m.added++
		letters, after[testRun.ID(m.added)] = append(letters, letterOf(m.added, payload, "no")), modelLetter{payload: string(payload)}
	}
	m.change(t, after, func() error { _, err := m.store.Add(letters, false); return err })
}

// edit selects by time, and makes each selected letter into its outcome.
func (m *storeModel) edit(t *rapid.T, edit func(Filter) (int, error), outcome func(map[sinksdk.ID]modelLetter, sinksdk.ID)) {
	from := rapid.Uint64Range(0, m.added).Draw(t, "from")
	to := from + rapid.Uint64Range(1, 6).Draw(t, "count")
	after, selected := maps.Clone(m.want), 0
	for id, letter := range m.want {
		if from <= id.Seq() && id.Seq() < to && !letter.requeued {
			outcome(after, id)
			selected++
		}
	}
	m.change(t, after, func() error {
		changed, err := edit(Filter{Since: letterOf(from, nil, "").RejectedAt, Until: letterOf(to, nil, "").RejectedAt})
		if err == nil && changed != selected {
			t.Fatalf("%d letters were changed, want %d", changed, selected)
		}
		return err
	})
}

func TestEveryChangeSurvivesAPowerCutAndAnInterruptedOneHarmsNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &storeModel{medium: simdisk.New(rapid.Uint64().Draw(t, "seed"))}
		m.want = m.cutPower(t)
		t.Repeat(map[string]func(*rapid.T){
			"add": m.add,
			"drop": func(t *rapid.T) {
				m.edit(t, m.store.Drop, func(letters map[sinksdk.ID]modelLetter, id sinksdk.ID) { delete(letters, id) })
			},
			"requeue": func(t *rapid.T) {
				m.edit(t, m.store.Requeue, func(letters map[sinksdk.ID]modelLetter, id sinksdk.ID) {
					letters[id] = modelLetter{letters[id].payload, true}
				})
			},
			"cut power": func(t *rapid.T) {
				if held := m.cutPower(t); !maps.Equal(held, m.want) {
					t.Fatalf("holds %v, want %v", held, m.want)
				}
			},
		})
	})
}
