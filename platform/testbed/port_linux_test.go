package testbed

import (
	"errors"
	"net"
	"syscall"
	"testing"
)

// If ports were only picked and released, some of these would be picked again.
func TestAReservedPortGoesToNobodyElse(t *testing.T) {
	reserved := map[string]bool{}
	for range 500 {
		addr := FreeAddr(t)
		if reserved[addr] {
			t.Fatalf("%s was reserved twice", addr)
		}
		reserved[addr] = true
	}
	for range 2000 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		conn, err := net.Dial("tcp", listener.Addr().String())
		must(t, err)
		must(t, errors.Join(listener.Close(), conn.Close()))
		if reserved[listener.Addr().String()] || reserved[conn.LocalAddr().String()] {
			t.Fatalf("the listener on %s or its client on %s has a reserved port", listener.Addr(), conn.LocalAddr())
		}
	}
}

func TestAReservedPortRefusesExceptWhileItsServerListens(t *testing.T) {
	addr := FreeAddr(t)
	for range 2 {
		if _, err := net.Dial("tcp", addr); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("without a server: got %v", err)
		}
		listener, err := net.Listen("tcp", addr)
		must(t, err)
		conn, err := net.Dial("tcp", addr)
		must(t, err)
		must(t, errors.Join(conn.Close(), listener.Close()))
	}
}
