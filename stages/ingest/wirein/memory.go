package wirein

import (
	"math/bits"
	"slices"

	"github.com/penstock-buffer/penstock/codecs/wire"
)

const (
	// smallFrame is the most that a connection may hold without the budget.
	smallFrame = 64 << 10
	// mediumFrame covers the usual PushBatch.
	mediumFrame = 1 << 20
	// idleBuffer is the most that an idle connection keeps in each direction.
	idleBuffer = 8 << 10
	// idleFrames is how many medium buffers are kept for reuse.
	idleFrames = 8
)

// frameMemory is the budget for unfinished frames. A frame gets all its memory
// at once, so frames that have begun never wait for each other. Medium and huge
// frames draw on separate pools, so a few huge ones that stall hold up only
// their own kind.
type frameMemory struct {
	medium, huge pool
	idle         [][]byte // medium buffers, for reuse
}

type pool struct {
	free    int
	waiting []*conn // in order of arrival
}

func newFrameMemory() frameMemory {
	return frameMemory{medium: pool{free: 32 * mediumFrame}, huge: pool{free: 3 * (wire.MaxPayload + wire.Overhead)}}
}

// poolFor also returns the size of the frame's buffer.
func (m *frameMemory) poolFor(frame int) (*pool, int) {
	if frame > mediumFrame {
		return &m.huge, frame
	}
	return &m.medium, 1 << bits.Len(uint(frame-1))
}

// request grants a connection its buffer, or else puts it in line.
func (m *frameMemory) request(c *conn) bool {
	if !m.tryGrant(c) {
		p, _ := m.poolFor(c.large)
		p.waiting = append(p.waiting, c)
	}
	return c.granted
}

func (m *frameMemory) tryGrant(c *conn) bool {
	p, _ := m.poolFor(c.large)
	return len(p.waiting) == 0 && m.grant(c)
}

func (m *frameMemory) grant(c *conn) bool {
	p, size := m.poolFor(c.large)
	if size > p.free {
		return false
	}
	p.free -= size
	c.partial, c.granted = append(m.buffer(size), c.partial...), true
	return true
}

func (m *frameMemory) buffer(size int) []byte {
	at := slices.IndexFunc(m.idle, func(b []byte) bool { return cap(b) == size })
	if at < 0 {
		return make([]byte, 0, size)
	}
	buffer := m.idle[at]
	m.idle = slices.Delete(m.idle, at, at+1)
	return buffer
}

// nextGranted grants the longest waiting connection that now fits, or returns nil.
func (m *frameMemory) nextGranted() *conn {
	for _, p := range [...]*pool{&m.medium, &m.huge} {
		if len(p.waiting) > 0 && m.grant(p.waiting[0]) {
			c := p.waiting[0]
			p.waiting = slices.Delete(p.waiting, 0, 1)
			return c
		}
	}
	return nil
}

// release ends a connection's unfinished frame, and its claim on the budget.
func (m *frameMemory) release(c *conn) {
	if c.large > 0 {
		p, size := m.poolFor(c.large)
		p.waiting = slices.DeleteFunc(p.waiting, func(waiting *conn) bool { return waiting == c })
		if c.granted {
			p.free += size
		}
		if c.granted && p == &m.medium {
			m.idle = append(slices.Delete(m.idle, 0, max(0, len(m.idle)+1-idleFrames)), c.partial[:0])
		}
	}
	c.partial, c.large, c.granted = nil, 0, false
}
