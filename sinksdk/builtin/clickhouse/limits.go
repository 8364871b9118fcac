package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/body"
)

// An insert that meets a limit of the server is not undone. Some partitions, or the
// table but not its views, may have the rows, and a time-out can even follow the
// commit. The halves of such a batch would have other tokens, and add rows twice.
// So a batch is halved only if nothing can have been stored. Any other is completed
// under its own token with a higher limit, and the next one is halved in its place.

const (
	memoryLimit = "max_memory_usage"
	timeLimit   = "max_execution_time"
	// maxRaise is enough, since a batch is at most four times the size of one that fitted.
	maxRaise = 4
)

var (
	parsingShape = regexp.MustCompile(`While executing \w+InputFormat`)
	// The limits of a user and of the whole server have the same code, and pass by themselves.
	queryMemoryShape = regexp.MustCompile(`Query memory limit|Memory limit \(for query\)`)
)

func (s *sink) storedNothingForWantOfMemory(ctx context.Context, err error) bool {
	r, refused := errors.AsType[*refusal](err)
	if !refused || r.code != memoryExceeded || r.status == http.StatusOK || r.view != "" {
		return false
	}
	return r.key != "" || parsingShape.MatchString(r.text) || s.table.storesOnePart(ctx, s.server)
}

// exceededLimit names the setting that ended an insert, or returns "".
func exceededLimit(err error) string {
	switch r, refused := errors.AsType[*refusal](err); {
	case refused && r.code == timeExceeded:
		return timeLimit
	case refused && r.code == memoryExceeded && queryMemoryShape.MatchString(r.text):
		return memoryLimit
	}
	return ""
}

// repeatWithHigherLimit sends an insert once more. A constraint in the user's
// profile makes the server refuse that.
func (s *sink) repeatWithHigherLimit(ctx context.Context, parameters url.Values, content *body.Buffer, limit string, cause error) error {
	settings, _ := s.server.pairs(ctx, "name", "value", "system.settings WHERE name = "+literal(limit))
	usual, _ := strconv.ParseFloat(settings[limit], 64)
	if usual <= 0 {
		return cause
	}
	raised := strconv.FormatFloat(maxRaise*usual, 'f', -1, 64)
	parameters.Set(limit, raised)
	if err := s.send(ctx, parameters, content); err != nil {
		return fmt.Errorf("%s; and again with %s=%s: %w", cause.Error(), limit, raised, err)
	}
	s.log.Warn("a batch exceeded a limit of the server when part of it may have been stored, and was completed under a higher one; lower batch-bytes to avoid this",
		zap.String(limit, raised))
	return nil
}

// refuseAfterOverrun has one batch halved, which lowers the size of those after it.
// It refuses only once, since a batch with an unknown outcome comes again as it is.
func (s *sink) refuseAfterOverrun(rows int) error {
	if s.overran == 0 || rows <= max(1, s.overran/2) {
		return nil
	}
	overran := s.overran
	s.overran = 0
	return sinksdk.TooHeavy(fmt.Errorf("table %s: the last batch of %d records exceeded a limit of the server", s.table, overran))
}
