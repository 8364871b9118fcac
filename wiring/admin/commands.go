package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/codecs/compression"
	"github.com/penstock-buffer/penstock/stages/bridge"
	"github.com/penstock-buffer/penstock/stages/store/deadletter"
	"github.com/penstock-buffer/penstock/stages/store/offline"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// The routes that change a running server. Each takes a POST of JSON.
const (
	RouteRequeue     = "/dead-letters/requeue"
	RouteDrop        = "/dead-letters/drop"
	RouteCompression = "/compression"
	RouteSkip        = "/sink/skip"
	RouteUnstick     = "/sink/unstick"
)

// LetterCommand is the body of RouteRequeue and RouteDrop.
type LetterCommand struct {
	Stream string            `json:"stream"`
	Sink   string            `json:"sink"`
	Filter deadletter.Filter `json:"filter"`
}

// LetterResult answers a LetterCommand.
type LetterResult struct {
	Letters int `json:"letters"`
}

// SkipCommand is the body of RouteSkip. Without Until it takes the whole backlog.
type SkipCommand struct {
	Stream string    `json:"stream"`
	Sink   string    `json:"sink"`
	Until  time.Time `json:"until,omitzero"`
}

// SkipResult answers a SkipCommand.
type SkipResult struct {
	Records uint64 `json:"records"`
}

// SinkCommand is the body of RouteUnstick.
type SinkCommand struct {
	Stream string `json:"stream"`
	Sink   string `json:"sink"`
}

// UnstickResult is bridge.Unstuck, which documents the fields.
type UnstickResult struct {
	WasHolding  bool   `json:"was_holding"`
	Delivered   int    `json:"delivered_records"`
	DeadLetters int    `json:"dead_letters"`
	MayRepeat   bool   `json:"may_repeat"`
	Failure     string `json:"error,omitempty"`
}

// CompressionCommand is the body of RouteCompression.
type CompressionCommand struct {
	Codec string `json:"codec"`
}

// CompressionResult answers a CompressionCommand.
type CompressionResult struct {
	Was string `json:"was"`
	Now string `json:"now"`
}

// maxCommandBytes is more than the IDs that fit on a command line.
const maxCommandBytes = 16 << 20

type commands struct {
	parts *Parts
	log   *zap.Logger
}

// handleCommand refuses unknown fields. A newer release's command may have a filter
// that this one lacks, and ignoring it would drop letters that were not selected.
func handleCommand[Command, Result any](run func(context.Context, Command) (Result, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var command Command
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxCommandBytes))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&command); err != nil {
			http.Error(w, "the server cannot read the command, perhaps from another version: "+err.Error(), http.StatusBadRequest)
			return
		}
		result, err := run(r.Context(), command)
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // fails only if the caller has gone
	}
}

func (c commands) changeLetters(logMessage string, change deadletter.Change) func(context.Context, LetterCommand) (LetterResult, error) {
	return func(ctx context.Context, command LetterCommand) (LetterResult, error) {
		b, err := c.findBridge(command.Stream, command.Sink)
		if err != nil {
			return LetterResult{}, err
		}
		letters, err := b.ChangeLetters(ctx, change, command.Filter)
		if letters > 0 {
			b.Log.Info(logMessage, zap.Int("letters", letters))
		}
		return LetterResult{letters}, err
	}
}

// skip finds its end by reading the folder, which would hold up the bridge.
func (c commands) skip(ctx context.Context, command SkipCommand) (SkipResult, error) {
	b, err := c.findBridge(command.Stream, command.Sink)
	if err != nil {
		return SkipResult{}, err
	}
	skips, err := c.parts.Folder.PlanSkip(offline.Sink{Stream: command.Stream, Name: command.Sink}, command.Until)
	if err != nil {
		return SkipResult{}, err
	}
	targets := map[int]wab.Position{}
	for _, skip := range skips {
		targets[skip.Shard] = skip.To
	}
	records, err := b.Skip(ctx, targets)
	return SkipResult{records}, err
}

func (c commands) unstick(ctx context.Context, command SinkCommand) (UnstickResult, error) {
	b, err := c.findBridge(command.Stream, command.Sink)
	if err != nil {
		return UnstickResult{}, err
	}
	result, err := b.Unstick(ctx)
	return UnstickResult(result), err
}

func (c commands) findBridge(stream, sink string) (*bridge.Bridge, error) {
	for _, s := range c.parts.Streams {
		for _, b := range s.Bridges {
			if s.Store.Name == stream && b.Spec.Config.Name == sink {
				return b, nil
			}
		}
	}
	return nil, fmt.Errorf("the server has no sink %q in the stream %q", sink, stream)
}

func (c commands) setCompression(_ context.Context, command CompressionCommand) (CompressionResult, error) {
	setting, err := compression.ParseSetting(command.Codec)
	if err != nil {
		return CompressionResult{}, err
	}
	result := CompressionResult{Was: c.parts.Compression.Get().String(), Now: setting.String()}
	c.parts.Compression.Set(setting)
	c.log.Info("compression was set", zap.String("was", result.Was), zap.String("now", result.Now))
	return result, nil
}
