package testbed

import (
	"fmt"
	"net"
	"runtime"
	"syscall"
	"testing"
)

// FreeAddr reserves a loopback address until the test ends. It refuses
// connections except while a server of the test listens on it.
//
// A socket stays bound to the port without listening, so Linux gives the port
// to no other listener or outgoing connection. A server that names the port and
// sets SO_REUSEADDR, as servers do, can still listen on it.
func FreeAddr(t testing.TB) string {
	t.Helper()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(t, err)
	syscall.CloseOnExec(fd)
	if runtime.GOOS == "linux" {
		t.Cleanup(func() { _ = syscall.Close(fd) })
	} else { // elsewhere it would keep the test's own server out too
		defer func() { _ = syscall.Close(fd) }()
	}
	must(t, syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	must(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	must(t, err)
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

// AwaitListening returns once the process accepts connections on the address.
func (p *Process) AwaitListening(network, addr string) {
	p.t.Helper()
	p.awaitStart(func() error {
		conn, err := net.Dial(network, addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
