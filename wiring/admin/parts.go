// Package admin shows a running server to its operators, and takes their commands.
//
// It is not offered for outside use.
package admin

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/penstock-buffer/penstock/stages/bridge"
	"github.com/penstock-buffer/penstock/stages/compress"
	"github.com/penstock-buffer/penstock/stages/fsync"
	"github.com/penstock-buffer/penstock/stages/ingest"
	"github.com/penstock-buffer/penstock/stages/ingest/wirein"
	"github.com/penstock-buffer/penstock/stages/store"
	"github.com/penstock-buffer/penstock/stages/store/offline"
	"github.com/penstock-buffer/penstock/stages/trace"
	"github.com/penstock-buffer/penstock/stages/write"
)

// SocketPath returns where a data folder's server takes commands.
func SocketPath(dataDir string) string { return filepath.Join(dataDir, "penstock.admin") }

// Parts are the pieces of a running server that the routes read or change.
type Parts struct {
	// Started is set once recovery is done. Streams must not be read before.
	Started     atomic.Bool
	Streams     []*Stream
	Folder      offline.Folder
	Compression *compress.Switch
	Registry    *prometheus.Registry
}

// Stream is one stream's parts.
type Stream struct {
	Socket   string
	Store    *store.Stream
	Hub      *ingest.Hub
	Wire     *wirein.Server
	Bridges  []*bridge.Bridge
	Traces   *trace.Recorder
	Compress *compress.Metrics
	Write    *write.Metrics
	Fsync    *fsync.Metrics
}

var errRecovering = errors.New("the server is recovering its buffer")

// Readiness returns nil if every stream accepts pushes, or else why one does not.
func (p *Parts) Readiness() error {
	if !p.Started.Load() {
		return errRecovering
	}
	for _, s := range p.Streams {
		if err := s.Hub.Readiness(); err != nil {
			return fmt.Errorf("stream %s: %w", s.Store.Name, err)
		}
	}
	return nil
}
