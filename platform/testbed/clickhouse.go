package testbed

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// ClickHousePassword is the password of the users "writer" and "reader". The
// user "default" has none.
const ClickHousePassword = "p@ss/w0rd"

const clickHouseConfig = `<yandex>
  <logger><level>warning</level><console>1</console></logger>
  <send_crash_reports><enabled>false</enabled></send_crash_reports>
  <listen_host>127.0.0.1</listen_host>
  <http_port>%s</http_port>
  <path>%s/</path>
  <mark_cache_size>16777216</mark_cache_size>
  <profiles><default/><readonly><readonly>1</readonly></readonly></profiles>
  <quotas><default/></quotas>
  <users>
    <default><password/>%[3]s<profile>default</profile></default>
    <writer><password>%[4]s</password>%[3]s<profile>default</profile></writer>
    <reader><password>%[4]s</password>%[3]s<profile>readonly</profile></reader>
  </users>
</yandex>`

// ClickHouse is a running server's HTTP interface.
type ClickHouse struct {
	*Process
	Addr string
}

// StartClickHouse starts the installed clickhouse-server.
func StartClickHouse(t testing.TB) *ClickHouse {
	t.Helper()
	program, dir, addr := Need(t, "clickhouse-server"), t.TempDir(), FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	const access = "<networks><ip>127.0.0.1</ip></networks><quota>default</quota>"
	path := filepath.Join(dir, "config.xml")
	must(t, os.WriteFile(path, fmt.Appendf(nil, clickHouseConfig, port, dir, access, ClickHousePassword), 0o600))
	cmd := exec.Command(program, "--config-file", path)
	cmd.Dir = dir
	return StartClickHouseCommand(t, cmd, addr)
}

// StartClickHouseCommand starts any command that serves ClickHouse's HTTP
// interface on addr.
func StartClickHouseCommand(t testing.TB, cmd *exec.Cmd, addr string) *ClickHouse {
	t.Helper()
	c := &ClickHouse{Start(t, cmd), addr}
	c.awaitStart(func() error {
		_, err := c.Query("SELECT 1")
		return err
	})
	return c
}

// Query runs a statement as the user "default" and returns its output.
func (c *ClickHouse) Query(statement string) (string, error) {
	reply, err := http.Post("http://"+c.Addr, "text/plain", strings.NewReader(statement))
	if err != nil {
		return "", err
	}
	defer func() { _ = reply.Body.Close() }()
	output, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", statement, output)
	}
	return string(output), err
}
