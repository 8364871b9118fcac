// Package simdisk is a disk in memory that crashes and fails on demand.
//
// A Disk outlives its processes. Boot returns a Process, which is the disk.FS
// that a server runs on. A killed process leaves the cache as it was. A power
// cut keeps what was synced and a random part of the rest: file content by
// sector, and names by directory entry.
//
// It is not offered for outside use.
package simdisk

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// SectorSize is the unit that a power cut never tears.
const SectorSize = 512

// Disk is the medium and the kernel's cache. It is safe for concurrent use.
type Disk struct {
	mu       sync.Mutex
	random   *rand.Rand
	root     *node
	alive    []*Process
	injector Injector
	survival Survival
	capacity int64 // negative for no limit
	clock    uint64
	born     time.Time
	events   []Event
}

// New returns an empty disk. The seed decides what its power cuts keep.
func New(seed uint64) *Disk {
	return &Disk{random: rand.New(rand.NewPCG(seed, 0)), root: newFolder(), capacity: -1, born: time.Now()}
}

// Inject has every later operation ask the injector for a fault. Nil ends that.
func (d *Disk) Inject(injector Injector) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.injector = injector
}

// Survival is how much of what is not synced a power cut keeps.
type Survival int

// The choices. A new disk has KeepSome.
const (
	KeepSome Survival = iota
	KeepNothing
	KeepNames // every change of a name, and no content
	KeepContent
)

// SetSurvival applies to every later power cut.
func (d *Disk) SetSurvival(survival Survival) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.survival = survival
}

// PowerCut kills every process, and loses the cache.
func (d *Disk) PowerCut() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.note("power cut")
	d.powerCut()
}

func (d *Disk) powerCut() {
	for _, p := range slices.Clone(d.alive) {
		p.die()
	}
	d.settle(d.root)
}

func (d *Disk) settle(n *node) {
	if !n.isFolder() {
		n.content.settle(d.random, d.share(KeepContent))
		return
	}
	n.folder.settle(d.random, d.share(KeepNames))
	for _, name := range n.folder.names() {
		d.settle(n.folder.entries[name])
	}
}

// share draws the chance that a piece survives. The extremes are the most
// telling, so they get more than their due.
func (d *Disk) share(keepsAll Survival) float64 {
	switch d.survival {
	case KeepSome:
		return [...]float64{0, 0, 0.2, 0.5, 0.8, 0.95, 1}[d.random.IntN(7)]
	case keepsAll:
		return 1
	default:
		return 0
	}
}

// Evict drops clean pages from the cache, so that what a LostSync dropped can
// no longer be read.
func (d *Disk) Evict() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.note("clean pages evicted")
	d.root.walk("", func(_ string, n *node) { n.content.evict() })
}

// ReadFile returns what a reader would see, with no fault and no event.
func (d *Disk) ReadFile(path string) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, err := d.findFile(path)
	if err != nil {
		return nil, pathError("read", path, err)
	}
	return bytes.Clone(n.content.cached), nil
}

// WriteFile durably replaces the content of an existing file, with no fault.
func (d *Disk) WriteFile(path string, data []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, err := d.findFile(path)
	if err == nil {
		d.note("%s overwritten with %d bytes", path, len(data))
		n.content = content{cached: bytes.Clone(data), durable: bytes.Clone(data)}
	}
	return pathError("write", path, err)
}

// Files returns the size of every file below a folder, by path.
func (d *Disk) Files(dir string) map[string]int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	sizes := map[string]int64{}
	if top, err := d.find(dir); err == nil {
		top.walk(dir, func(path string, n *node) { sizes[path] = n.content.size() })
	}
	return sizes
}
