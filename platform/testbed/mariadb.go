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

// MariaDB is a MariaDB server whose root account needs no password.
type MariaDB struct {
	Addr, Socket string
	client       string
}

// OracleMySQL reports whether TESTBED_MYSQLD names MySQL's own server program,
// which StartMariaDB then starts in place of MariaDB's.
func OracleMySQL() bool { return os.Getenv("TESTBED_MYSQLD") != "" }

// StartMariaDB starts a new server with the given flags of mariadbd.
func StartMariaDB(t testing.TB, flags ...string) *MariaDB {
	t.Helper()
	dir := ShortDir(t)
	m := &MariaDB{Socket: filepath.Join(dir, "socket"), client: Need(t, "mariadb")}
	// A server deletes the temporary tables that it finds, so each has its own tmpdir.
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	var create *exec.Cmd
	server := os.Getenv("TESTBED_MYSQLD")
	if OracleMySQL() {
		common = append(common, "--loose-mysqlx=OFF") // it would listen on every address
		create = exec.Command(server, slices.Concat(common, []string{"--initialize-insecure"})...)
	} else {
		server, common = Need(t, "mariadbd"), append(common, "--innodb-log-file-size=32M", "--skip-name-resolve")
		create = exec.Command(Need(t, "mariadb-install-db"), slices.Concat(common, []string{"--auth-root-authentication-method=normal", "--skip-test-db"})...)
	}
	if output, err := create.CombinedOutput(); err != nil {
		t.Fatalf("creating the data folder: %v\n%s", err, output)
	}
	m.Addr = FreeAddr(t)
	host, port, _ := net.SplitHostPort(m.Addr)
	listen := []string{"--bind-address=" + host, "--port=" + port, "--socket=" + m.Socket, "--character-set-server=utf8mb4"}
	process := Start(t, exec.Command(server, slices.Concat(common, listen, flags)...))
	process.awaitStart(func() error { return m.command("mysql", "-e", "SELECT 1").Run() })
	return m
}

// URL reaches a database as root.
func (m *MariaDB) URL(database string) string { return "mysql://root@" + m.Addr + "/" + database }

// SQL runs statements and returns their rows as Postgres.SQL does. The
// database mysql always exists.
func (m *MariaDB) SQL(t testing.TB, database, statements string) string {
	t.Helper()
	return strings.ReplaceAll(runSQL(t, m.command(database), statements), "\t", "|")
}

func (m *MariaDB) command(database string, args ...string) *exec.Cmd {
	return exec.Command(m.client, append([]string{
		"--no-defaults", "--socket=" + m.Socket, "--user=root", "--default-character-set=utf8mb4",
		"--batch", "--raw", "--skip-column-names", "--database=" + database,
	}, args...)...)
}
