package bridge

import (
	"context"
	"errors"

	"github.com/penstock-buffer/penstock/stages/store/deadletter"
)

var errStopping = errors.New("the server is stopping")

// do carries out an operator's command. A sink that holds is then retried at once,
// since the command may have removed the cause.
func (b *Bridge) do(ctx context.Context, command func() error) error {
	return b.inLoop(ctx, func() error {
		defer b.live.hold.cutShort()
		defer b.requeue.hold.cutShort()
		return command()
	})
}

// inLoop has Run's goroutine call a function, and waits for it.
func (b *Bridge) inLoop(ctx context.Context, command func() error) error {
	result := make(chan error, 1)
	select {
	case b.commands <- func() {
		err := errors.New("the server failed during the command")
		defer func() { result <- err }()
		err = command()
	}:
		return <-result
	case <-b.ended:
		return errStopping
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ChangeLetters requeues or drops the selected dead letters, and returns how many.
func (b *Bridge) ChangeLetters(ctx context.Context, change deadletter.Change, filter deadletter.Filter) (changed int, err error) {
	var letters *deadletter.Store
	err = b.inLoop(ctx, func() error {
		if letters = b.letters; letters == nil {
			return errors.New("the dead letters cannot be read yet; see the sink's last error")
		}
		b.requeue.changes++
		return nil
	})
	if err != nil {
		return 0, err
	}
	defer func() { _ = b.do(context.WithoutCancel(ctx), func() error { b.requeue.changes--; return nil }) }()
	return change.Apply(letters, filter, func(step func() error) error {
		return b.inLoop(ctx, func() error {
			if err := b.Store.SyncCursors(); err != nil {
				return err
			}
			defer func() { b.status.setDeadLetters(letters.Totals()) }()
			return step()
		})
	})
}
