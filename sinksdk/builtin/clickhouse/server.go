package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"

	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/body"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/cluster"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/httpcall"
)

// maxReply leaves room for the columns of a very wide table.
const maxReply = 4 << 20

// server is ClickHouse's HTTP interface.
type server struct {
	client         *http.Client
	address        url.URL
	common         url.Values
	user, password string
}

func newServer(target cluster.Target) (*server, error) {
	login, err := target.Login()
	if err != nil {
		return nil, err
	}
	s := &server{
		client: &http.Client{
			Transport: httpcall.NewTransport(login.TLS),
			// Following one would turn the POST into a GET, and lose the rows.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		address:  url.URL{Scheme: "http", Host: target.Hosts[0], Path: "/"},
		common:   maps.Clone(target.Query),
		user:     cmp.Or(target.User, "default"),
		password: login.Password,
	}
	if target.Secure {
		s.address.Scheme = "https"
	}
	if target.Path != "" {
		s.common.Set("database", target.Path)
	}
	// The server then holds back its status until it knows the outcome.
	s.common.Set("wait_end_of_query", "1")
	return s, nil
}

func (s *server) close() { s.client.CloseIdleConnections() }

func (s *server) query(ctx context.Context, statement string) ([]byte, error) {
	return s.post(ctx, url.Values{}, body.Of([]byte(statement)))
}

// pairs reads two String columns as a map.
func (s *server) pairs(ctx context.Context, key, value, from string) (map[string]string, error) {
	output, err := s.query(ctx, fmt.Sprintf("SELECT %s AS k, %s AS v FROM %s FORMAT JSONEachRow", key, value, from))
	if err != nil {
		return nil, err
	}
	pairs := map[string]string{}
	for line := range bytes.Lines(output) {
		var row struct{ K, V string }
		if json.Unmarshal(line, &row) != nil || row.K == "" {
			return nil, unexpectedOutput(line)
		}
		pairs[row.K] = row.V
	}
	return pairs, nil
}

// post sends a statement, or the gzipped rows for the parameter "query".
func (s *server) post(ctx context.Context, parameters url.Values, content *body.Buffer) ([]byte, error) {
	all, address := maps.Clone(s.common), s.address
	maps.Copy(all, parameters)
	address.RawQuery = all.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), nil)
	if err != nil {
		return nil, err
	}
	content.Attach(request)
	request.SetBasicAuth(s.user, s.password)
	request.Header.Set("User-Agent", "penstock")
	if parameters.Has("query") {
		request.Header.Set("Content-Encoding", "gzip")
	}
	reply, err := s.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // the URL is long, and holds the user's settings
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Body.Close() }()
	output, err := io.ReadAll(io.LimitReader(reply.Body, maxReply))
	// A proxy that refuses a request unread resets the connection, and its status says enough.
	if err != nil && reply.StatusCode != http.StatusRequestEntityTooLarge {
		return nil, fmt.Errorf("the reply was cut: %w", err)
	}
	if reply.StatusCode != http.StatusOK || reply.Header.Get(codeHeader) != "" {
		refused := newRefusal(reply.StatusCode, reply.Header.Get(codeHeader), output)
		refused.wait, _ = httpcall.RetryAfter(reply)
		return nil, refused
	}
	return output, nil
}
