package testbed

import (
	"fmt"
	"net"
	"testing"
)

// StartPgBouncer puts PgBouncer, in transaction mode, before a server, and
// returns its address. Every client becomes the superuser. Transactions take
// turns over the pooled connections, so session state is not to be relied on.
func StartPgBouncer(t testing.TB, server *Postgres) string {
	t.Helper()
	program, home, addr := Need(t, "pgbouncer"), newPostgresHome(t), FreeAddr(t)
	serverHost, serverPort, _ := net.SplitHostPort(server.Addr)
	host, port, _ := net.SplitHostPort(addr)
	settings := home.writeFile(t, "pgbouncer.ini", fmt.Appendf(nil, `[databases]
* = host=%s port=%s user=postgres
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
server_reset_query_always = 1
`, serverHost, serverPort, host, port))
	Start(t, home.command(program, settings)).AwaitListening("tcp", addr)
	return addr
}
