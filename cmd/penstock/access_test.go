package main_test

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/codecs/wire"
	"github.com/penstock-buffer/penstock/platform/testbed"
)

// secureSite also speaks the wire protocol over TLS.
type secureSite struct {
	*site
	ca                 *testbed.CA
	own                testbed.Certificate
	tlsAddr, tokenFile string
}

func newSecureSite(t *testing.T) secureSite {
	t.Helper()
	s := secureSite{ca: testbed.NewCA(t), tlsAddr: testbed.FreeAddr(t), tokenFile: saved(t, t.TempDir(), "token", "first-token\n")}
	s.own = s.ca.Server()
	s.site = newHTTPSite(t, "--tls-addr", s.tlsAddr, "--tls-cert", s.own.CertFile, "--tls-key", s.own.KeyFile,
		"--tls-client-ca", s.ca.File, "--http-token-file", s.tokenFile)
	return s
}

// pushFrame sends its push without waiting to hear what the server thinks of
// its certificate, and reports whether it was acked. Nil is plain text.
func (s secureSite) pushFrame(config *tls.Config, record string) bool {
	conn, err := net.Dial("tcp", s.tlsAddr)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	link := conn
	if config != nil {
		link = tls.Client(conn, config)
	}
	if _, err := link.Write(wire.AppendFrame(nil, wire.Push, wire.Durable, []byte(record))); err != nil {
		return false
	}
	ack := wire.AppendAck(nil)
	got := make([]byte, len(ack))
	_, err = io.ReadFull(link, got)
	return err == nil && string(got) == string(ack)
}

func TestStrangersAreRefusedAndStoreNothing(t *testing.T) {
	t.Parallel()
	s := newSecureSite(t)
	server := s.serve()
	badCertificates := map[string]*tls.Config{
		"expired":       s.ca.ClientConfig(s.ca.Expired()),
		"not yet valid": s.ca.ClientConfig(s.ca.NotYetValid()),
		"another CA's":  s.ca.ClientConfig(testbed.NewCA(t).Client()),
		"a server's":    s.ca.ClientConfig(s.ca.Server()),
	}
	for name, config := range badCertificates {
		if s.pushFrame(config, name) {
			t.Errorf("%s certificate: the push was acked", name)
		}
		if got := s.post(request{body: name, tls: config, header: bearer("first-token")}); got.err == nil {
			t.Errorf("%s certificate: the POST was answered %d", name, got.status)
		}
	}
	anonymous := s.ca.ClientConfig()
	if s.pushFrame(anonymous, "no certificate") || s.pushFrame(nil, "plain text") {
		t.Error("a push without a certificate was acked")
	}
	s.post(request{body: "no token", tls: anonymous}).want(t, 401, "a token is needed")
	for _, header := range []http.Header{bearer("first-toke"), bearer("first-token2"), bearer(""), {"Authorization": {"Basic first-token"}}} {
		s.post(request{body: "wrong token", tls: anonymous, header: header}).want(t, 401, "wrong")
	}
	if got := s.post(request{body: "plain text", header: bearer("first-token")}); got.err == nil && got.status != 400 {
		t.Errorf("plain text was answered %d", got.status)
	}
	known := s.ca.ClientConfig(s.ca.Client())
	s.post(request{body: "browser", tls: known, header: http.Header{"Origin": {"https://example.com"}}}).want(t, 403, "Origin")

	s.post(request{body: "by token", tls: anonymous, header: bearer("first-token")}).want(t, 200, `{"accepted":1}`)
	s.post(request{body: "by certificate", tls: known}).want(t, 200, `{"accepted":1}`)
	if !s.pushFrame(known, "by frame") {
		t.Error("a good certificate was refused")
	}
	s.wantDelivered(server, "by token\nby certificate\nby frame\n")
	if _, scrape := server.Get("/metrics"); strings.Contains(server.Output()+scrape, "first-toke") {
		t.Error("the token shows in the log or the metrics")
	}
	if refused := server.Metric("penstock_http_requests_total", `code="401"`); refused != 5 {
		t.Errorf("%v requests are counted as unauthorized", refused)
	}
}

func TestAClientCAAloneRequiresACertificateOverHTTP(t *testing.T) {
	t.Parallel()
	ca := testbed.NewCA(t)
	own := ca.Server()
	s := newHTTPSite(t, "--tls-cert", own.CertFile, "--tls-key", own.KeyFile, "--tls-client-ca", ca.File)
	server := s.serve()
	s.post(request{body: "no", tls: ca.ClientConfig(), header: bearer("any")}).want(t, 403, "a client certificate is needed")
	s.post(request{body: "yes", tls: ca.ClientConfig(ca.Client())}).want(t, 200, "accepted")
	s.wantDelivered(server, "yes\n")
}

func TestAnEmptyTokenFileStopsTheStart(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, exec.Command(testbed.Binary(t), "serve", "--data-dir", testbed.ShortDir(t), "--metrics-addr", "off",
		"--http-addr", testbed.FreeAddr(t), "--http-token-file", saved(t, t.TempDir(), "token", "\n")))
	if code := server.Wait(); code != 1 || !strings.Contains(server.Output(), "token: the file is empty") {
		t.Errorf("exit code %d after %q", code, server.Output())
	}
}

func TestSIGHUPTakesNewCredentialsAndIgnoresBadOnes(t *testing.T) {
	t.Parallel()
	s, next := newSecureSite(t), testbed.NewCA(t)
	server := s.serve()
	oldClient, nextClient := s.ca.Client(), next.Client()
	replace := func(path, by string) {
		content, err := os.ReadFile(by)
		must(t, err)
		must(t, os.WriteFile(path, content, 0o600))
	}
	install := func(own testbed.Certificate, token string) {
		replace(s.own.CertFile, own.CertFile)
		replace(s.own.KeyFile, own.KeyFile)
		replace(s.ca.File, next.File)
		must(t, os.WriteFile(s.tokenFile, []byte(token), 0o600))
	}

	install(next.Expired(), "")
	reload(t, server, "the old values stay in use")
	if !s.pushFrame(s.ca.ClientConfig(oldClient), "old frame") {
		t.Error("a bad certificate put the old one out of use")
	}
	s.post(request{body: "old token", tls: s.ca.ClientConfig(), header: bearer("first-token")}).want(t, 200, "accepted")

	install(next.Server(), "\ufeffsecond-token\r\n")
	reload(t, server, `"reloaded"`)
	if s.pushFrame(next.ClientConfig(oldClient), "dropped CA") || !s.pushFrame(next.ClientConfig(nextClient), "new frame") {
		t.Error("the new certificates are not in use")
	}
	s.post(request{body: "dropped token", tls: next.ClientConfig(), header: bearer("first-token")}).want(t, 401, "wrong")
	s.post(request{body: "new token", tls: next.ClientConfig(), header: bearer("second-token")}).want(t, 200, "accepted")
	s.wantDelivered(server, "old frame\nold token\nnew frame\nnew token\n")
}
