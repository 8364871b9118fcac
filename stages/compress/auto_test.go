package compress

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/codecs/compression"
)

// effect is what a codec does to some data.
type effect struct{ nanosPerByte, sizeRatio float64 }

type data map[compression.Codec]effect

var (
	logLines   = data{compression.None: {0.001, 1}, compression.S2: {1.9, 0.2}, compression.Zstd: {6.3, 0.12}}
	randomData = data{compression.None: {0.001, 1}, compression.S2: {0.1, 1}, compression.Zstd: {0.4, 1}}

	fastDisk     = price{100e3, 1}
	slowDisk     = price{1.5e6, 10}
	crawlingDisk = price{5e6, 200}
)

// machine runs a chooser against a disk and codecs that are only arithmetic.
type machine struct {
	chooser
	random   *rand.Rand
	drive    price
	data     data
	size     int
	overlaps bool
	// noise is the deviation of the logarithm of each time, and stalls the share
	// of times that are twenty times too long.
	noise, stalls float64
	// load multiplies times and sizes alike, as a busy machine does.
	load float64

	switches int
	nanos    float64
}

func newMachine(seed uint64, drive price, d data, size int) *machine {
	return &machine{chooser: chooser{disk: new(DiskCost)}, random: rand.New(rand.NewPCG(seed, 0)), drive: drive, data: d, size: size, noise: 0.05, load: 1}
}

func (m *machine) spend(nanos float64) time.Duration {
	m.nanos += nanos
	if m.random.Float64() < m.stalls {
		nanos *= 20
	}
	return time.Duration(nanos * math.Exp(m.noise*m.random.NormFloat64()))
}

func (m *machine) run(batches int) {
	for range batches {
		was, size := m.current, float64(m.size)*m.load
		e := m.data[m.choose(int(size), m.overlaps).Codec]
		packed := size * e.sizeRatio
		m.learn(int(size), int(packed), m.spend(size*e.nanosPerByte))
		m.disk.ObserveSync(int64(packed), m.spend(m.load*m.drive.fixed+packed*m.drive.perByte))
		if m.current != was {
			m.switches++
		}
	}
}

func (m *machine) settlesOn(t *testing.T, want compression.Codec, batches int) {
	t.Helper()
	m.run(batches)
	m.switches = 0
	if m.run(batches); candidates[m.current].Codec != want || m.switches > 0 {
		t.Fatalf("on %v, auto has %v after %d late switches; want a steady %v", m.drive, candidates[m.current], m.switches, want)
	}
}

func eachSeed(test func(seed uint64)) {
	for seed := range uint64(10) {
		test(seed)
	}
}

func TestAutoPicksTheCheapestCodecSoonAfterTheStart(t *testing.T) {
	eachSeed(func(seed uint64) {
		newMachine(seed, fastDisk, logLines, 1<<20).settlesOn(t, compression.None, 24)
		newMachine(seed, slowDisk, logLines, 1<<20).settlesOn(t, compression.S2, 24)
		newMachine(seed, crawlingDisk, logLines, 1<<20).settlesOn(t, compression.Zstd, 24)
		newMachine(seed, crawlingDisk, randomData, 1<<20).settlesOn(t, compression.None, 24)
	})
}

func TestAutoFollowsAChangeOfDisk(t *testing.T) {
	eachSeed(func(seed uint64) {
		m := newMachine(seed, fastDisk, logLines, 256<<10)
		m.settlesOn(t, compression.None, 1000)
		m.drive = slowDisk
		m.settlesOn(t, compression.S2, 1500)
		m.drive = crawlingDisk
		m.settlesOn(t, compression.Zstd, 1500)
		m.drive = fastDisk
		m.settlesOn(t, compression.None, 3000)
	})
}

func TestAutoFollowsAChangeOfData(t *testing.T) {
	eachSeed(func(seed uint64) {
		m := newMachine(seed, slowDisk, logLines, 256<<10)
		m.settlesOn(t, compression.S2, 200)
		m.data = randomData
		m.settlesOn(t, compression.None, 200)
		m.data = logLines
		m.settlesOn(t, compression.S2, 200)
	})
}

func TestAutoDoesNotFlapUnderNoise(t *testing.T) {
	tie := price{100e3, 1.9 / 0.8} // s2 saves just what it costs
	for _, drive := range []price{fastDisk, tie, slowDisk} {
		eachSeed(func(seed uint64) {
			m := newMachine(seed, drive, logLines, 256<<10)
			m.noise, m.stalls = 0.2, 0.01
			if m.run(10_000); m.switches > 10 {
				t.Errorf("on %v with seed %d, auto switched %d times in 10,000 batches", drive, seed, m.switches)
			}
		})
	}
}

func TestAutoDoesNotBlameSizeForABusyMachine(t *testing.T) {
	eachSeed(func(seed uint64) {
		m := newMachine(seed, fastDisk, logLines, tinyBlock)
		m.overlaps, m.noise, m.stalls = true, 0.3, 0.02
		compressed := 0
		for spell := range 200 {
			m.load = 1 + float64(spell%2)
			if m.run(100); m.current != 0 {
				compressed++
			}
		}
		if compressed > 4 {
			t.Errorf("with seed %d, auto compressed small blocks for a fast disk in %d of 200 spells", seed, compressed)
		}
	})
}

func TestTrialsCostUnderOnePercent(t *testing.T) {
	for _, size := range []int{tinyBlock, 40 << 10, 1 << 20} {
		m := newMachine(1, fastDisk, logLines, size)
		m.run(100)
		const batches = 20_000
		m.nanos = 0
		triedBefore := m.measures[len(candidates)-1].sizeRatio.added
		m.run(batches)
		if ratio := m.nanos / batches / (fastDisk.fixed + fastDisk.perByte*float64(size)); ratio > 1.01 {
			t.Errorf("blocks of %d bytes took %.3f of the time of none", size, ratio)
		}
		if m.measures[len(candidates)-1].sizeRatio.added == triedBefore {
			t.Errorf("with blocks of %d bytes, the heaviest codec was never tried again", size)
		}
	}
}
