package bridge

import (
	"context"
	"errors"

	"github.com/penstock-buffer/penstock/stages/store/deadletter"
)

// do has Run's goroutine carry out an operator's command, and waits for it.
func (b *Bridge) do(ctx context.Context, command func() error) error {
	result := make(chan error, 1)
	select {
	case b.commands <- func() {
		err := errors.New("the server failed during the command")
		defer func() { result <- err }()
		err = command()
	}:
		return <-result
	case <-b.ended:
		return errors.New("the server is stopping")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ChangeLetters requeues or drops the selected dead letters, and returns how many.
func (b *Bridge) ChangeLetters(ctx context.Context, change deadletter.Change, filter deadletter.Filter) (changed int, err error) {
	err = b.do(ctx, func() (err error) {
		if b.letters == nil {
			return errors.New("the dead letters cannot be read yet; see the sink's last error")
		}
		changed, err = change.Apply(b.letters, filter, b.Store.SyncCursors)
		b.status.setDeadLetters(b.letters.Totals())
		return err
	})
	return changed, err
}
