package main_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
)

const maxBody = 16 << 20

func head(length int) string {
	return fmt.Sprintf("POST /v1/records HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer first-token\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n", length)
}

// begin opens a connection, over TLS if there is a config, and sends the text.
func begin(t *testing.T, addr string, config *tls.Config, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(90*time.Second))) // only ends a test that hangs
	link := conn
	if config != nil {
		link = tls.Client(conn, config)
	}
	_, err = io.WriteString(link, text)
	must(t, err)
	return link
}

func replyOn(conn net.Conn) reply {
	got, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return reply{err: err}
	}
	defer func() { _ = got.Body.Close() }()
	body, err := io.ReadAll(got.Body)
	return reply{got.StatusCode, string(body), err}
}

func TestBadBodiesAreRefusedAndStoreNothing(t *testing.T) {
	t.Parallel()
	s := newHTTPSite(t)
	server := s.serve()
	replyOn(begin(t, s.httpAddr, nil, head(1<<40))).want(t, 413, "over the limit of 16 MiB")
	// Like Python's, this client reads nothing until it has sent everything.
	replyOn(begin(t, s.httpAddr, nil, head(2*maxBody)+strings.Repeat("a\n", maxBody))).want(t, 413, "16 MiB")
	s.post(request{body: strings.Repeat("a", maxBody+1)}).want(t, 413, "16 MiB")

	megabyte := strings.Repeat(strings.Repeat("a", 63)+"\n", 1<<14)
	bombs := map[string]string{ // each unpacks to a gigabyte
		"gzip": strings.Repeat(gzipped(t, megabyte), 1<<10),
		"zstd": strings.Repeat(string(zstd.EncodeTo(nil, []byte(megabyte))), 1<<10),
	}
	for encoding, bomb := range bombs {
		s.post(request{body: bomb, header: http.Header{"Content-Encoding": {encoding}}}).want(t, 413, "once unpacked")
	}

	cut := begin(t, s.httpAddr, nil, head(100)+"one\ntwo\n")
	must(t, cut.(*net.TCPConn).CloseWrite())
	replyOn(cut).want(t, 400, "cut short")
	packed := gzipped(t, "one\ntwo\n")
	s.post(request{body: packed[:len(packed)-4]}).want(t, 400, "the gzip input is cut short")
	s.post(request{body: packed[:len(packed)-8] + "\x00\x00\x00\x00" + packed[len(packed)-4:]}).want(t, 400, "checksum")

	s.post(request{body: "good"}).want(t, 200, `{"accepted":1}`)
	s.wantDelivered(server, "good\n")
}

func TestStalledClientsAreCutOffAndHoldUpNobody(t *testing.T) {
	t.Parallel()
	s := newSecureSite(t)
	server := s.serve()
	config := s.ca.ClientConfig(s.ca.Client())
	silent := []net.Conn{begin(t, s.tlsAddr, nil, ""), begin(t, s.httpAddr, nil, ""), begin(t, s.tlsAddr, nil, "\x16\x03\x01")}
	stalled := []net.Conn{begin(t, s.httpAddr, config, head(100)+"one\ntwo\n")}
	for range 3 { // all the memory for huge bodies
		stalled = append(stalled, begin(t, s.httpAddr, config, head(maxBody)+strings.Repeat("stalled\n", 10_000)))
	}
	medium := strings.Repeat("medium\n", 50_000)
	s.post(request{body: medium, tls: config}).want(t, 200, `{"accepted":50000}`)

	for _, conn := range stalled {
		replyOn(conn).want(t, 408, "too slowly")
	}
	for i, conn := range silent {
		if _, err := io.ReadAll(conn); err != nil {
			t.Errorf("unfinished handshake %d was not closed: %v", i, err)
		}
	}
	s.wantDelivered(server, medium)
}
