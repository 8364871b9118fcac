package sim

import (
	"strings"
	"time"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
)

// targetedFault is a fault for the nth operation of a kind, since faults drawn at random
// would seldom hit the rare operations.
type targetedFault struct {
	call simdisk.Call
	kind simdisk.Kind
	nth  int
	// path must be contained in the operation's.
	path string
	// serving leaves the operations of the start uncounted.
	serving bool
}

func (a targetedFault) matches(op simdisk.Op, started bool) bool {
	return (a.call == op.Call || a.call == simdisk.AnyCall) && (started || !a.serving) && strings.Contains(op.Path, a.path)
}

// outage is a time in which every operation below a path fails.
type outage struct {
	path        string
	from, until time.Duration // since the boot
}

const slowSync = 150 * time.Millisecond

// inject is the disk's injector for this life.
func (l *life) inject(op simdisk.Op) simdisk.Fault {
	p, faultsOff, started := &l.plan, l.faultsOff.Load(), l.started.Load()
	var odds simdisk.Odds
	if !faultsOff && (started || p.faultsAtStart) {
		odds = p.odds
	}
	fault := simdisk.Seeded(l.seed+uint64(l.number)<<40, odds)(op)
	switch age := time.Since(l.bootedAt); {
	case op.Call == l.ignored:
		fault.Kind = simdisk.Ignored
	case faultsOff:
	case p.script != nil:
		scripted := p.script(op)
		fault.Kind, fault.Delay = scripted.Kind, fault.Delay+scripted.Delay
	case p.outage.from <= age && age < p.outage.until && strings.HasPrefix(op.Path, p.outage.path):
		fault.Kind = simdisk.IOError
		l.locked(func() { l.coverage.seen[sawOutage]++ })
	default:
		for i, a := range [...]targetedFault{p.fault, p.crash} {
			if !a.matches(op, started) {
				continue
			}
			nth := int(l.matched[i].Add(1))
			if nth == a.nth {
				fault.Kind = a.kind
				if a.kind == simdisk.Slow {
					fault.Delay = slowSync
				}
			}
		}
	}
	if p.hang.nth > 0 && !faultsOff && p.hang.matches(op, started) && int(l.matched[2].Add(1)) == p.hang.nth {
		fault.Delay = hangLength
		close(l.hangBegan)
	}
	if fault.Kind == simdisk.Kill || fault.Kind == simdisk.PowerCut {
		l.checkFolderSize()
	}
	return fault
}

// fillDisk leaves only that much room, as if another program had taken the rest.
func (w *world) fillDisk(room int64) {
	w.disk.SetCapacity(w.disk.Used() + room)
	w.locked(func() { w.coverage.seen[sawFullDisk]++ })
}

func (l *life) endFaults() {
	l.disk.Notef("the faults end")
	l.faultsOff.Store(true)
	l.disk.SetCapacity(-1)
}
