package main_test

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
)

const ndjson = "application/x-ndjson"

// request is a POST of lines, on a connection of its own.
type request struct {
	body   string
	header http.Header
	tls    *tls.Config
}

type reply struct {
	status int
	body   string
	err    error
}

func (s *site) post(r request) reply {
	scheme := "http://"
	if r.tls != nil {
		scheme = "https://"
	}
	sent, err := http.NewRequest(http.MethodPost, scheme+s.httpAddr+"/v1/records", strings.NewReader(r.body))
	if err != nil {
		return reply{err: err}
	}
	if r.header != nil {
		sent.Header = r.header.Clone()
	}
	sent.Header.Set("Content-Type", ndjson)
	got, err := (&http.Transport{TLSClientConfig: r.tls, DisableKeepAlives: true}).RoundTrip(sent)
	if err != nil {
		return reply{err: err}
	}
	defer func() { _ = got.Body.Close() }()
	body, err := io.ReadAll(got.Body)
	return reply{got.StatusCode, string(body), err}
}

func (r reply) want(t *testing.T, status int, text string) {
	t.Helper()
	if r.err != nil || r.status != status || !strings.Contains(r.body, text) {
		t.Errorf("got %d %q (%v), want %d with %q", r.status, r.body, r.err, status, text)
	}
}

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

func gzipped(t testing.TB, text string) string {
	t.Helper()
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := io.WriteString(writer, text)
	must(t, errors.Join(err, writer.Close()))
	return packed.String()
}
