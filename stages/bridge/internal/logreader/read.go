package logreader

import (
	"slices"
	"time"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/stages/memory"
)

const (
	// memoryStep is the least that is taken from the account at a time.
	memoryStep = 2 * len(page{})
	// essentialBatch is the memory that a sink's only batch gets in any case.
	essentialBatch = 1 << 20
)

// pass is the outcome of reading the shards once.
type pass struct {
	progressed bool
	// blocked says that more in the logs would make no difference for now.
	blocked bool
	// starved says that memory is what blocks it.
	starved bool
}

// readAll takes the shards in turn. It finishes one shard's block before it goes on
// to the next, so a sink holds one block however many shards there are.
func (r *Reader) readAll() {
	r.pass = pass{}
	if r.demand == None {
		r.peekAll()
		return
	}
	r.pass.blocked = r.demand == One && r.out.Load() > 0 || slices.ContainsFunc(r.shards, (*shardReader).isFull)
	// One more than all, since the first may only have had a block to finish.
	for i := 0; i <= len(r.shards) && !r.pass.blocked; i++ {
		s := r.shards[r.reading]
		r.readShard(s)
		r.pass.blocked = r.pass.starved || s.isFull()
		if !s.hasChunk() {
			r.rest(s)
		}
		if !s.hasChunk() && !r.pass.starved {
			r.reading, s.hadTurn = (r.reading+1)%len(r.shards), false
		}
		if len(r.shards) == 1 {
			return
		}
	}
}

// peekAll only finds out how old the backlog is. admit refuses every block.
func (r *Reader) peekAll() {
	for _, s := range r.shards {
		if s.unread.IsZero() && !s.hasChunk() {
			r.next(s)
			r.rest(s)
		}
	}
	r.pass.blocked = !slices.ContainsFunc(r.shards, func(s *shardReader) bool { return s.unread.IsZero() })
}

func (r *Reader) next(s *shardReader) (found bool) {
	var err error
	s.chunk, found, err = s.Log.Next()
	s.failures, s.err = s.failures+1, err
	if err == nil {
		s.failures = 0
	}
	if !found && err == nil && !r.pass.starved && s.batch != nil && s.batch.Resent {
		s.batch.full = true // the log no longer holds the rest of it
	}
	return found
}

func (r *Reader) readShard(s *shardReader) {
	for !s.isFull() && !r.pass.starved {
		if !s.hasChunk() && (s.hadTurn && len(r.shards) > 1 || !r.next(s)) {
			return
		}
		if s.batch == nil {
			s.begin(r.seeks)
		}
		r.pass.starved, r.pass.progressed = !s.fill(r.afford), true
	}
	s.hadTurn = s.hadTurn || s.isFull()
}

// admit is asked before a block is read into memory.
func (r *Reader) admit(s *shardReader, h block.Header) bool {
	s.unread = time.UnixMicro(h.Time).UTC()
	if r.demand == None {
		return false
	}
	// Most blocks are small, and fit in what was taken for the one before.
	if cost := max(h.Size+h.RawSize, memoryStep); cost != r.blockMemory {
		r.releaseBlock()
		if !r.Memory.Take(cost, r.need()) {
			r.pass.starved = true
			return false
		}
		r.blockMemory = cost
	}
	s.unread = time.Time{}
	return true
}

func (r *Reader) afford(b *Batch, cost int) bool {
	cost = max(cost, memoryStep)
	if !r.Memory.Take(cost, r.need()) {
		return false
	}
	b.Memory, b.credit = b.Memory+cost, b.credit+cost
	return true
}

// need is Essential while the sink has nothing else to send: the batch being filled
// is its only one, and is either small or must be whole.
func (r *Reader) need() memory.Need {
	isAlone := r.out.Load() == 0 && !slices.ContainsFunc(r.shards, func(s *shardReader) bool {
		return s.index != r.reading && s.batch != nil && s.batch.isReady(time.Time{}, true)
	})
	switch b := r.shards[r.reading].batch; {
	case isAlone && (b == nil || b.Resent || b.Memory < essentialBatch):
		return memory.Essential
	case r.demand == Ahead:
		return memory.Spare
	}
	return memory.Private
}

func (r *Reader) rest(s *shardReader) {
	s.Log.Rest()
	r.releaseBlock()
}

func (r *Reader) releaseBlock() {
	if r.blockMemory > 0 {
		r.Memory.Give(r.blockMemory)
		r.blockMemory = 0
	}
}

// discard lets go of all that has been read and not handed over.
func (r *Reader) discard() {
	for _, s := range r.shards {
		if s.batch != nil {
			r.Memory.Give(s.batch.Memory)
			s.batch.free()
		}
		*s = shardReader{Shard: s.Shard, index: s.index, limits: s.limits, failures: s.failures, err: s.err}
		r.rest(s)
	}
	r.Memory.Give(0)
}
