package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
)

// natsArgument, followed by a folder, makes this program the NATS server, which
// so has a process of its own like the others.
const natsArgument = "serve-nats"

func serveNATSIfAsked() {
	if len(os.Args) != 3 || os.Args[1] != natsArgument {
		return
	}
	dir := os.Args[2]
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, PortsFileDir: dir, JetStream: true, StoreDir: dir,
		SyncAlways:      true, // sync_interval: always
		JetStreamLimits: server.JSLimitOpts{MaxBatchSize: mostInFlight},
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
	os.Exit(0)
}

// announcedURL reads the file in which the server names the port that it got.
func announcedURL(dir string, serve *exec.Cmd) (natsURL, error) {
	text, err := os.ReadFile(filepath.Join(dir, fmt.Sprintf("%s_%d.ports", filepath.Base(serve.Path), serve.Process.Pid)))
	if err != nil {
		return "", err
	}
	var ports struct{ NATS [1]natsURL }
	err = json.Unmarshal(text, &ports)
	return ports.NATS[0], err
}
