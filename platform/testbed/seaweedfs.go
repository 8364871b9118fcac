package testbed

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// SeaweedFSSecretKey goes with the access keys "admin", which may do anything,
// "writer", which may only write, and "reader", which may only read.
const SeaweedFSSecretKey = "s3cret/k+y"

const seaweedFSIdentities = `{"identities": [
  {"name": "admin", "credentials": [{"accessKey": "admin", "secretKey": %[1]q}], "actions": ["Admin", "Read", "List", "Write"]},
  {"name": "writer", "credentials": [{"accessKey": "writer", "secretKey": %[1]q}], "actions": ["Write"]},
  {"name": "reader", "credentials": [{"accessKey": "reader", "secretKey": %[1]q}], "actions": ["Read", "List"]}
]}`

// StartSeaweedFS starts an S3 server and returns its address once it listens.
// After its first object it stalls writes until its master is 15 s old.
func StartSeaweedFS(t testing.TB) string {
	t.Helper()
	program, dir, addr := Need(t, "weed"), ShortDir(t), FreeAddr(t)
	identities := filepath.Join(dir, "identities.json")
	must(t, os.WriteFile(identities, fmt.Appendf(nil, seaweedFSIdentities, SeaweedFSSecretKey), 0o600))
	_, s3Port, _ := net.SplitHostPort(addr)
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.minFreeSpace=0",
		"-filer.localSocket=" + filepath.Join(dir, "filer.sock"), "-s3.localSocket=" + filepath.Join(dir, "s3.sock"),
		"-s3", "-s3.ip.bind=127.0.0.1", "-s3.port=" + s3Port, "-s3.port.iceberg=0", "-s3.config=" + identities,
	}
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		_, port, _ := net.SplitHostPort(FreeAddr(t))
		args = append(args, "-"+flag+"="+port)
		if service, isGRPC := strings.CutSuffix(flag, ".port.grpc"); isGRPC { // no flag moves these sockets
			t.Cleanup(func() { _ = os.Remove("/tmp/seaweedfs-" + service + "-grpc-" + port + ".sock") })
		}
	}
	cmd := exec.Command(program, args...)
	// An empty environment keeps the user's own AWS settings out of it.
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "TMPDIR=" + dir, "AWS_EC2_METADATA_DISABLED=true"}
	Start(t, cmd).AwaitListening("tcp", addr)
	return addr
}
