package sim

import (
	"time"

	"github.com/penstock-buffer/penstock/codecs/wire"
)

const (
	// refuseAfter is how long docs/durability.md lets a disk hang before pushes are refused.
	refuseAfter = 30 * time.Second
	hangLength  = refuseAfter + 5*time.Second
)

// expectHangNoticed waits for the plan's hang. A server must warn of it, and then
// fail its readiness and refuse a push without waiting for the disk.
func (l *life) expectHangNoticed() {
	if !l.awaitFor(l.hangBegan, time.Second) || !l.pause(refuseAfter+2*time.Second) {
		return
	}
	l.expect(l.warnedOfHang.Load(), neverSilent, "a disk operation hangs, and the log does not say so")
	l.expect(l.parts.Readiness() != nil, neverSilent, "a disk operation hangs, and the server is ready")
	start := time.Now()
	acked := l.push(wire.Buffered, 10)
	l.expect(acked == 0 && time.Since(start) < time.Second, neverSilent, "a disk operation hangs, and a push is not refused")
	if l.pause(hangLength - refuseAfter) {
		l.saw(sawHang)
	}
}
