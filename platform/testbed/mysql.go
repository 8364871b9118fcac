package testbed

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// MySQL is a MySQL or MariaDB server whose root account needs no password.
type MySQL struct {
	Addr, Socket string
	client       string
}

// StartMariaDB starts a new MariaDB server with the given flags.
func StartMariaDB(t testing.TB, flags ...string) *MySQL {
	t.Helper()
	create := []string{Need(t, "mariadb-install-db"), "--auth-root-authentication-method=normal", "--skip-test-db"}
	return startMySQL(t, Need(t, "mariadbd"), Need(t, "mariadb"), create, flags, "--innodb-log-file-size=32M", "--skip-name-resolve", "--loose-feedback=OFF")
}

// StartMySQL starts a new MySQL server with the given flags. It does not look
// on PATH, where mysqld is often MariaDB's.
func StartMySQL(t testing.TB, flags ...string) *MySQL {
	t.Helper()
	server := Need(t, "mysql/bin/mysqld")
	// The X protocol would listen on every address.
	return startMySQL(t, server, Need(t, "mysql/bin/mysql"), []string{server, "--initialize-insecure"}, flags, "--loose-mysqlx=OFF")
}

// startMySQL makes a data folder with the command create, and then runs server.
// Both get the common flags.
func startMySQL(t testing.TB, server, client string, create, flags []string, common ...string) *MySQL {
	t.Helper()
	dir := ShortDir(t)
	m := &MySQL{Addr: FreeAddr(t), Socket: filepath.Join(dir, "socket"), client: client}
	// A server deletes the temporary tables that it finds, so each has its own tmpdir.
	common = append([]string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir}, common...)
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	run(t, exec.Command(create[0], slices.Concat(common, create[1:])...), "")
	host, port, _ := net.SplitHostPort(m.Addr)
	listen := []string{"--bind-address=" + host, "--port=" + port, "--socket=" + m.Socket, "--character-set-server=utf8mb4"}
	process := Start(t, exec.Command(server, slices.Concat(common, listen, flags)...))
	process.awaitStart(func() error { return m.command("mysql", "-e", "SELECT 1").Run() })
	return m
}

// URL reaches a database as root.
func (m *MySQL) URL(database string) string { return "mysql://root@" + m.Addr + "/" + database }

// SQL runs statements and returns their rows as Postgres.SQL does. The
// database mysql always exists.
func (m *MySQL) SQL(t testing.TB, database, statements string) string {
	t.Helper()
	return strings.ReplaceAll(run(t, m.command(database), statements), "\t", "|")
}

func (m *MySQL) command(database string, args ...string) *exec.Cmd {
	return exec.Command(m.client, append([]string{
		"--no-defaults", "--socket=" + m.Socket, "--user=root", "--default-character-set=utf8mb4",
		"--batch", "--raw", "--skip-column-names", "--database=" + database,
	}, args...)...)
}
