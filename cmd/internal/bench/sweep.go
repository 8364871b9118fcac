package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/penstock-buffer/penstock/cmd/internal/render"
	"github.com/penstock-buffer/penstock/codecs/compression"
	"github.com/penstock-buffer/penstock/codecs/wire"
	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/stages/store/wab"
	"github.com/penstock-buffer/penstock/wiring/config"
)

const (
	mostRounds = 25
	// shortestRound makes a short run take fewer rounds, and not emptier ones.
	shortestRound = 10 * time.Millisecond
	// settlingRounds is the time that auto gets to make its choice.
	settlingRounds = 40
)

var (
	sweptCodecs = []string{"none", "lz4", "s2", "zlib", "zstd-1", "zstd-3", "zstd-9", "auto"}
	sweepLoad   = load{tier: wire.Durable, producers: 1, window: 1, batch: 256}
)

// sweeper runs every codec on one server, so all meet the same files.
type sweeper struct {
	corpus    Corpus
	rounds    int
	roundTime time.Duration
	progress  *render.Progress

	server  *server
	driver  *driver
	tallies map[string]*tally
}

// tally is what one codec gave. Its slices have a value for each round.
type tally struct {
	rates                              []float64
	acks                               []time.Duration
	inUse                              []compression.Codec
	records, logicalBytes, storedBytes int64
	readBack                           time.Duration
}

func (t *tally) rateTo(other *tally) float64 {
	return medianOver(len(t.rates), func(i int) float64 { return t.rates[i] / other.rates[i] })
}

func (s *sweeper) run(ctx context.Context, dir string, fsys disk.FS) (err error) {
	settings := config.Default()
	settings.CompactAfter = 0
	if s.server, err = startServer(ctx, dir, fsys, settings); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.server.stop()) }()
	if s.driver, err = s.server.connect(ctx, sweepLoad, s.corpus); err != nil {
		return err
	}
	defer s.driver.close()
	if _, err := s.push(ctx, "auto", settlingRounds*s.roundTime); err != nil {
		return err
	}
	s.tallies = map[string]*tally{}
	if err := s.measureReading(ctx); err != nil {
		return err
	}
	s.server.openSink()
	if err := s.server.awaitDelivery(ctx); err != nil {
		return err
	}
	// Shuffled, so that no codec always follows the same one or meets a new segment.
	order := rand.New(rand.NewPCG(1, 1))
	for round := range s.rounds {
		for _, i := range order.Perm(len(sweptCodecs)) {
			if err := s.measureRound(ctx, sweptCodecs[i], round); err != nil {
				return err
			}
			s.progress.Add(1)
		}
	}
	return nil
}

func (s *server) setCodec(codec string) error {
	setting, err := compression.ParseSetting(codec)
	if err == nil {
		s.parts.Compression.Set(setting)
	}
	return err
}

func (s *sweeper) push(ctx context.Context, codec string, duration time.Duration) (round, error) {
	if err := s.server.setCodec(codec); err != nil {
		return round{}, err
	}
	return s.driver.run(ctx, duration)
}

func (s *sweeper) measureRound(ctx context.Context, codec string, round int) error {
	// A first batch builds the codec's tables, which a server does only once.
	if _, err := s.push(ctx, codec, 0); err != nil {
		return err
	}
	s.driver.seek(float64(round) / float64(s.rounds)) // so a round gives every codec the same records
	before := s.server.Write.Snapshot()
	got, err := s.driver.run(ctx, s.roundTime)
	if err != nil {
		return err
	}
	t := s.tallies[codec]
	t.rates, t.acks, t.inUse = append(t.rates, got.rate()), append(t.acks, got.meanLatency()), append(t.inUse, s.server.Compress.InUse())
	after := s.server.Write.Snapshot()
	t.records += after.Records - before.Records
	t.logicalBytes += after.LogicalBytes - before.LogicalBytes
	t.storedBytes += after.StoredBytes - before.StoredBytes
	return s.server.awaitDelivery(ctx)
}

// measureReading needs the sink down, so that no segment is freed under it.
func (s *sweeper) measureReading(ctx context.Context) error {
	reader := s.server.Store.Logs[0].NewReader(wab.Position{})
	defer reader.Close()
	if _, err := countRecords(reader); err != nil {
		return err
	}
	for _, codec := range sweptCodecs {
		s.driver.seek(0)
		pushed, err := s.push(ctx, codec, 2*s.roundTime)
		if err != nil {
			return err
		}
		start := time.Now()
		records, err := countRecords(reader)
		if err != nil {
			return err
		}
		if records != pushed.records {
			return fmt.Errorf("under %s, %d records were acked and %d read back", codec, pushed.records, records)
		}
		s.tallies[codec] = &tally{readBack: time.Since(start) / time.Duration(len(pushed.latencies))}
	}
	return nil
}

func countRecords(reader *wab.Reader) (records int, err error) {
	for {
		chunk, ok, err := reader.Next()
		if !ok {
			return records, err
		}
		records += chunk.Records.Len()
	}
}
