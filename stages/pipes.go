package stages

const (
	// MaxInFlight bounds the batches between queue and ack.
	MaxInFlight = 256
	// MaxRefused is how many of those only a stalled stream may have. They carry
	// refusals, and go straight to ack.
	MaxRefused = 32
	// maxUnsealed bounds the full segments, and so the open files, that wait for
	// their last sync.
	maxUnsealed = 4
)

// Pipes are the channels of one shard. Each has room for every batch in flight,
// so passing a batch on never blocks.
type Pipes struct {
	ToCompress, ToWrite chan *Batch
	ToFsync             chan Written
	ToAck               chan Ready
	// Unsealed holds a token for each retired segment until fsync seals it. When
	// it is full, write waits for fsync.
	Unsealed chan struct{}
}

// NewPipes makes them.
func NewPipes() Pipes {
	// Besides the batches, fsync gets two messages for each open segment: that it
	// has buffered records, and that it is retired.
	const segmentMessages = 2 * (maxUnsealed + 1)
	return Pipes{
		ToCompress: make(chan *Batch, MaxInFlight),
		ToWrite:    make(chan *Batch, MaxInFlight),
		ToFsync:    make(chan Written, MaxInFlight+2*segmentMessages),
		ToAck:      make(chan Ready, 2*MaxInFlight), // a batch may come from write and from fsync
		Unsealed:   make(chan struct{}, maxUnsealed),
	}
}

// Segment is a file of the log, as fsync sees it. The store's wab.Active is one.
type Segment interface {
	// Sync makes all that was written durable, and returns how much that added.
	Sync() (records uint64, bytes int64, err error)
	// Covers reports whether the record with that sequence number is durable.
	Covers(seq uint64) bool
	// Failure returns the error of a failed sync, after which nothing is synced.
	Failure() error
	// Seal closes the segment. With trim it gives back the space that is unused.
	Seal(trim bool)
}

// Written tells fsync that a segment has blocks to sync.
type Written struct {
	Segment Segment
	// Batch waits for the sync. It is nil if only buffered records do.
	Batch *Batch
	// At is when buffered records were written.
	At Instant
	// Retired says that the segment gets no more blocks, and Final that no
	// segment follows it.
	Retired, Final bool
}

// Ready tells ack that replies of a batch can be sent.
type Ready struct {
	Batch *Batch
	// Synced is false if the batch comes from write, and its durable pushes must
	// still wait for fsync.
	Synced bool
}
