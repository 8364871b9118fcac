package bench

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/codecs/wire"
	"github.com/penstock-buffer/penstock/wiring/config"
)

var (
	corpusFile  = flag.String("corpus", "", "a file whose lines the benchmarks push")
	segmentSize = flag.Int64("segment-size", 8<<20, "bytes of a segment in the compaction benchmark; a round lasts as long as one")
)

func chosenCorpus(b *testing.B) Corpus {
	if *corpusFile == "" {
		return BuiltInCorpus()
	}
	c, err := ReadCorpus(*corpusFile)
	if err != nil {
		b.Fatal(err)
	}
	return c
}

func mustRun(b *testing.B, d *driver, duration time.Duration) round {
	got, err := d.run(b.Context(), duration)
	if err != nil {
		b.Fatal(err)
	}
	return got
}

// BenchmarkAutoUnderLoad compares auto with fixed codecs on loads that the
// sweep leaves out. Each iteration is a round of each: use -benchtime 15x.
func BenchmarkAutoUnderLoad(b *testing.B) {
	corpus, s := chosenCorpus(b), serve(b, config.Default())
	s.openSink()
	if err := s.warmUp(b.Context(), bulk, corpus, time.Second); err != nil {
		b.Fatal(err)
	}
	codecs, order := []string{"auto", "none", "s2"}, rand.New(rand.NewPCG(1, 1))
	for _, test := range []struct {
		name string
		load load
	}{{"producers", load{wire.Durable, 64, 1, 1, 0}}, {"pipelined", load{wire.Durable, 1, 256, 1, 0}}, {"batches", sweepLoad}, {"bulk", bulk}} {
		b.Run(test.name, func(b *testing.B) {
			d, tallies, compressed := connect(b, s, test.load, corpus), make([]tally, len(codecs)), 0
			for b.Loop() {
				for _, i := range order.Perm(len(codecs)) {
					if err := s.setCodec(codecs[i]); err != nil {
						b.Fatal(err)
					}
					tallies[i].rates = append(tallies[i].rates, mustRun(b, d, 80*time.Millisecond).rate())
					if i == 0 && s.Compress.InUse() != 0 {
						compressed++
					}
					if err := s.awaitDelivery(b.Context()); err != nil {
						b.Fatal(err)
					}
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(tallies[0].rateTo(&tallies[1]), "auto/none")
			b.ReportMetric(tallies[2].rateTo(&tallies[1]), "s2/none")
			b.ReportMetric(float64(compressed)/float64(b.N), "auto-compressed")
		})
	}
}

// BenchmarkCompactionUnderLoad pushes 20,000 durable records a second, with the
// sink down, to a server that compacts and to one that does not. Each iteration
// is a round on each: use -benchtime 5x. A round begins at a seal and ends just
// before the next, so a compactor that keeps pace owes no segment at its end.
func BenchmarkCompactionUnderLoad(b *testing.B) {
	b.Run("singly", func(b *testing.B) { compareCompaction(b, load{wire.Durable, 1, 0, 1, 20_000}) })
	// Fewer syncs leave the disk fewer stalls of its own, which hide compaction's.
	b.Run("by-20", func(b *testing.B) { compareCompaction(b, load{wire.Durable, 1, 0, 20, 1000}) })
}

func compareCompaction(b *testing.B, steady load) {
	corpus, blocksPerSecond := chosenCorpus(b), min(steady.rate, int(time.Second/shortestTick))
	bytesPerSecond := steady.rate*steady.batch*(corpus.meanSize()+block.LengthSize) + blocksPerSecond*block.HeaderSize
	roundTime := time.Duration(0.95 * float64(*segmentSize) / float64(bytesPerSecond) * float64(time.Second))
	var sides [2]struct {
		*server
		filler, steady *driver
		rounds         []Percentiles
	}
	without, with := &sides[0], &sides[1]
	for i, after := range []time.Duration{0, 100 * time.Millisecond} {
		settings := config.Default()
		settings.SegmentSize, settings.CompactAfter, settings.Compression = *segmentSize, after, "none"
		s := serve(b, settings)
		sides[i].server, sides[i].filler, sides[i].steady = s, connect(b, s, load{wire.Durable, 1, 1, 256, 0}, corpus), connect(b, s, steady, corpus)
	}
	owed := 0.0
	for round := 0; b.Loop(); round++ {
		for turn := range sides {
			side := &sides[(round+turn)%len(sides)]
			for held := side.Store.Snapshot().Segments; side.Store.Snapshot().Segments <= max(1, held); {
				mustRun(b, side.filler, 0)
			}
			side.rounds = append(side.rounds, percentilesOf(mustRun(b, side.steady, roundTime).latencies))
			if side == with {
				owed = max(owed, float64(with.Store.Snapshot().Segments-1)-with.compactions(b))
			}
		}
		b.Logf("p90 and p99: %s and %s without compaction, %s and %s with it",
			seconds(without.rounds[round].P90), seconds(without.rounds[round].P99), seconds(with.rounds[round].P90), seconds(with.rounds[round].P99))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianOver(b.N, func(i int) float64 { return with.rounds[i].P99.Fraction(without.rounds[i].P99) }), "p99-with/without")
	b.ReportMetric(with.compactions(b), "segments-compacted")
	b.ReportMetric(owed, "most-segments-owed")
}

func (s *server) compactions(b *testing.B) float64 {
	families, err := s.parts.Registry.Gather()
	if err != nil {
		b.Fatal(err)
	}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == "penstock_compaction_segments_total" && series.GetLabel()[0].GetValue() == "compacted" {
				return series.GetCounter().GetValue()
			}
		}
	}
	b.Fatal("no metric counts compactions")
	return 0
}
