package sqlsink

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// idleFor is how long a connection is kept after a write.
	idleFor = 5 * time.Second
	// maxIdle is half of the connections that PostgreSQL allows by default.
	maxIdle = 50
	// maxConnecting keeps sinks that start or wake together from taking a
	// connection each before any has given its own up.
	maxConnecting = 4
)

// server is what the sinks of this process that use one database server share.
// Each channel holds a token for a connection in that state.
type server struct{ connecting, idle chan struct{} }

var servers = struct {
	sync.Mutex
	byAddress map[string]server
}{byAddress: map[string]server{}}

func serverAt(address string) server {
	servers.Lock()
	defer servers.Unlock()
	if _, known := servers.byAddress[address]; !known {
		servers.byAddress[address] = server{make(chan struct{}, maxConnecting), make(chan struct{}, maxIdle)}
	}
	return servers.byAddress[address]
}

// inTurn runs connect once few enough other sinks are connecting.
func (s server) inTurn(ctx context.Context, connect func() error) error {
	select {
	case s.connecting <- struct{}{}:
		defer func() { <-s.connecting }()
		return connect()
	case <-ctx.Done():
		return fmt.Errorf("the database has not answered other sinks that are connecting to it: %w", ctx.Err())
	}
}
