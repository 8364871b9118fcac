package main_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestRequestsOfOneHTTPConnectionStayInOrderAcrossShards(t *testing.T) {
	t.Parallel()
	s := newHTTPSite(t, "--shards", "2")
	server := s.serve()
	awaitReadiness(t, server)
	producer := http.Client{Transport: &http.Transport{MaxConnsPerHost: 1}}
	defer producer.CloseIdleConnections()
	var sent strings.Builder
	for i := range 100 {
		line, tier := fmt.Sprintln(i), []string{"durable", "buffered", "buffered"}[i%3]
		got, err := producer.Post("http://"+s.httpAddr+"/v1/records?durability="+tier, ndjson, strings.NewReader(line))
		must(t, err)
		body, err := io.ReadAll(got.Body)
		must(t, got.Body.Close())
		reply{got.StatusCode, string(body), err}.want(t, http.StatusOK, "")
		sent.WriteString(line)
	}
	s.wantDelivered(server, sent.String())
}
