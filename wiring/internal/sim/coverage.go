package sim

import (
	"fmt"

	"github.com/penstock-buffer/penstock/codecs/compression"
	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/stages"
)

// sight is something that a run of many seeds must have come across.
type sight string

const (
	sawCrashInRecovery  sight = "crash in recovery"
	sawCleanStop        sight = "clean stop"
	sawRefusal          sight = "refused push"
	sawCap              sight = "cap reached"
	sawFullDisk         sight = "full disk"
	sawOutage           sight = "operation in an outage"
	sawSpareTaken       sight = "spare taken"
	sawCompaction       sight = "compaction"
	sawFlippedBit       sight = "flipped bit"
	sawBadPage          sight = "bad page"
	sawDamageReport     sight = "report of damage"
	sawRequeue          sight = "requeue"
	sawRequeuedDelivery sight = "delivery of a requeued record"
	sawDrop             sight = "drop"
	sawSinkRetired      sight = "sink taken out of the settings"
)

func panicIn(stage stages.Stage) sight { return sight("panic in " + stage.String()) }

// tally counts what simulations went through.
type tally struct {
	kills, powerCuts, acked int
	faults                  [simdisk.Kinds][simdisk.Calls]int
	seen                    map[sight]int
}

func (t *tally) add(other *tally) {
	t.kills, t.powerCuts, t.acked = t.kills+other.kills, t.powerCuts+other.powerCuts, t.acked+other.acked
	for kind := range t.faults {
		for call := range t.faults[kind] {
			t.faults[kind][call] += other.faults[kind][call]
		}
	}
	for what, count := range other.seen {
		t.seen[what] += count
	}
}

func (t *tally) String() string {
	faults := 0
	for _, a := range aims {
		if a.kind != simdisk.Kill && a.kind != simdisk.PowerCut {
			faults += t.faults[a.kind][a.call]
		}
	}
	return fmt.Sprintf("%d crashes (%d power cuts, %d kills, %d in recovery), %d disk faults, %d acked records",
		t.kills+t.powerCuts, t.powerCuts, t.kills, t.seen[sawCrashInRecovery], faults, t.acked)
}

// missed lists what never happened.
func (t *tally) missed() (missed []string) {
	for _, a := range aims {
		if t.faults[a.kind][a.call] == 0 {
			missed = append(missed, fmt.Sprintf("%s in %s", a.kind, a.call))
		}
	}
	wanted := []sight{
		sawCrashInRecovery, sawCleanStop, sawRefusal, sawCap, sawFullDisk, sawOutage, sawSpareTaken, sawCompaction, sawFlippedBit,
		sawBadPage, sawDamageReport, sawRequeue, sawRequeuedDelivery, sawDrop, sawSinkRetired, sinkRejects,
	}
	wanted = append(append(wanted, beforeStoring...), afterStoring...)
	for stage := range stages.Bridge + 1 {
		wanted = append(wanted, panicIn(stage))
	}
	for codec := range compression.Codec(compression.Codecs) {
		wanted = append(wanted, sight("codec "+codec.String()))
	}
	for _, what := range wanted {
		if t.seen[what] == 0 {
			missed = append(missed, string(what))
		}
	}
	return missed
}
