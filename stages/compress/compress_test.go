package compress

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/codecs/compression"
	"github.com/penstock-buffer/penstock/stages"
)

// stageOnHopelessDisk has a disk whose bytes cost more than any codec could,
// however slow the machine that runs the test.
func stageOnHopelessDisk(t *testing.T, setting string) *Stage {
	s := New(Options{Encoders: new(Encoders), Switch: new(Switch), Disk: new(DiskCost), Metrics: NewMetrics(prometheus.NewRegistry())})
	for i := range 2 * minSlopes {
		bytes := int64(tinyBlock << (i % 2))
		s.Disk.ObserveSync(bytes, time.Duration(bytes)*time.Millisecond)
	}
	s.set(t, setting)
	return s
}

func (s *Stage) set(t *testing.T, text string) {
	setting, err := compression.ParseSetting(text)
	if err != nil {
		t.Fatal(err)
	}
	s.Switch.Set(setting)
}

func (s *Stage) packRecord(record []byte) *stages.Batch {
	batch := new(stages.Batch)
	batch.Records.Add(record)
	s.pack(batch)
	return batch
}

func TestAutoCompressesNoBlockUnderAPage(t *testing.T) {
	s, page := stageOnHopelessDisk(t, "auto"), bytes.Repeat([]byte("a"), tinyBlock-block.LengthSize)
	for range 100 {
		s.packRecord(page)
		if got := s.packRecord(page[1:]).Codec; got != compression.None {
			t.Fatalf("a block one byte under a page got %v", got)
		}
	}
	if s.packRecord(page); s.Metrics.InUse() == compression.None {
		t.Error("a whole page is not compressed for a hopeless disk")
	}
}

func TestRandomBlocksAreStoredRawUnderEverySetting(t *testing.T) {
	record := make([]byte, 16<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(record)
	for _, setting := range []string{"auto", "lz4", "s2", "zlib", "zstd-3"} {
		s := stageOnHopelessDisk(t, setting)
		for range 50 {
			if batch := s.packRecord(record); batch.Codec != compression.None || !bytes.HasSuffix(batch.Block, record) {
				t.Fatalf("under %s, a random block was stored as %v", setting, batch.Codec)
			}
		}
	}
}

func TestASettingTakesEffectFromTheNextBatch(t *testing.T) {
	s, record := stageOnHopelessDisk(t, "none"), bytes.Repeat([]byte("a"), 500)
	for codec := range compression.Codec(compression.Codecs) {
		s.set(t, codec.String())
		if got := s.packRecord(record).Codec; got != codec || s.Metrics.InUse() != codec {
			t.Errorf("under %v the block has %v, and the metrics show %v", codec, got, s.Metrics.InUse())
		}
	}
}
