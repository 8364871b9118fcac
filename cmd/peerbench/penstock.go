package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/penstock-buffer/penstock/codecs/wire"
)

func startPenstock(ctx context.Context, y *yard, program string) (*system, error) {
	version, err := output(exec.CommandContext(ctx, program, "--version"))
	if err != nil {
		return nil, fmt.Errorf("-penstock: %w", err)
	}
	dataDir := filepath.Join(y.dir, "penstock")
	path := filepath.Join(dataDir, "penstock.sock")
	// An empty file hides this machine's own settings.
	command := func(args ...string) *exec.Cmd {
		return exec.Command(program, append(args, "--data-dir", dataDir, "--config", "/dev/null")...)
	}
	serve := command("serve", "--socket", path, "--metrics-addr", "off", "--sink", "discard:")
	if err := y.start(ctx, serve, syscall.SIGTERM, func() error { _, err := output(command("health")); return err }); err != nil {
		return nil, err
	}
	prepare := func(batches [][][]byte) dialer {
		return socketDialer(path, encodeEach(batches, pushFrame), len(batches[0]), readPenstockAck)
	}
	counted := 0
	return &system{
		name: "Penstock " + releaseOf(version),
		methods: []method{
			{"Push", isSingle, prepare},
			{"PushBatch", func(s shape) bool { return isBatch(s) && s.batch <= wire.MaxBatchRecords }, prepare},
		},
		takeCount: func(context.Context) (int, error) {
			var status struct{ Streams [1]struct{ Records int } }
			text, err := output(command("status", "--json"))
			err = cmp.Or(err, json.Unmarshal([]byte(text), &status))
			fresh := status.Streams[0].Records - counted
			counted += fresh
			return fresh, err
		},
	}, nil
}

// releaseOf leaves out the time and commit of a build between releases.
func releaseOf(version string) string {
	release, _, unreleased := strings.Cut(strings.TrimPrefix(version, "penstock "), "-")
	if unreleased {
		return "(devel)"
	}
	return release
}

func pushFrame(records [][]byte) []byte {
	if len(records) == 1 {
		return wire.AppendFrame(nil, wire.Push, wire.Durable, records[0])
	}
	return wire.AppendPushBatch(nil, wire.Durable, records)
}

func readPenstockAck(replies *bufio.Reader) error {
	start, err := replies.Peek(wire.HeaderSize + 1)
	if err != nil {
		return err
	}
	if kind := wire.Type(start[5]); kind != wire.Ack && kind != wire.AckBatch {
		return fmt.Errorf("a push was refused with reason %d", start[wire.HeaderSize])
	}
	_, err = replies.Discard(wire.Overhead + int(binary.LittleEndian.Uint32(start[8:])))
	return err
}
