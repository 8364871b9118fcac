// Package clickhouse delivers records to a ClickHouse table over HTTP.
package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/body"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/cluster"
)

// Factory returns the sink for clickhouse://HOST/DATABASE.
func Factory() sinksdk.Factory {
	return sinksdk.Factory{
		Scheme: "clickhouse",
		Options: cluster.Options(
			sinksdk.Option{Name: "table", Help: "TABLE or DATABASE.TABLE; without it, " + defaultTable + " is created"},
			sinksdk.Option{Name: "format", Default: rowBinary, Help: "RowBinary puts each record in one column; JSONEachRow spreads its keys over columns"},
			sinksdk.Option{Name: "column", Help: "the String column for the record; by default payload"},
			sinksdk.Option{Name: "id-column", Help: "a String, FixedString(32) or UUID column for the record ID"},
			sinksdk.Option{Name: "time-column", Help: "a DateTime or DateTime64 column for the time of receipt"},
		),
		// Every insert makes a part on disk, so few and large ones are best.
		Defaults:      sinksdk.Limits{Records: 100_000, Bytes: 16 << 20, Linger: time.Second, Timeout: time.Minute},
		StableBatches: true, AdaptiveBatches: true, ConcurrentWrites: true,
		New: newSink,
	}
}

type sink struct {
	name   string
	log    *zap.Logger
	target cluster.Target
	table  table
	// warned is the last warning given, so that reopening does not repeat it.
	warned string
	// overran is the size of a batch that needed a higher limit, or 0.
	overran int

	server *server
	found  description
	insert insertSettings
	rows   rowFormat
}

func newSink(config sinksdk.Config) (sinksdk.Sink, error) {
	target, err := cluster.Parse(config, "8123", "8443")
	if err != nil {
		return nil, err
	}
	if len(target.Hosts) > 1 {
		return nil, errors.New("a clickhouse URL takes one host; put a load balancer before several")
	}
	if err := checkUserSettings(target.Query); err != nil {
		return nil, err
	}
	table, err := parseTable(config.Options)
	if err != nil {
		return nil, err
	}
	return &sink{name: config.Name, log: config.Log, target: target, table: table}, nil
}

func (s *sink) Open(ctx context.Context) (err error) {
	if s.server, err = newServer(s.target); err != nil {
		return err
	}
	if err := s.prepare(ctx); err != nil {
		s.server.close()
		return err
	}
	return nil
}

func (s *sink) prepare(ctx context.Context) error {
	profile, err := readProfile(ctx, s.server)
	if err != nil {
		return err
	}
	found, err := s.table.describeOrCreate(ctx, s.server, profile)
	if err != nil {
		return err
	}
	if s.rows, err = s.table.rowFormat(found); err != nil {
		return fmt.Errorf("table %s: %w", s.table, err)
	}
	s.found, s.insert = found, profile.insertSettings(found)
	if why := profile.whyDuplicates(found); why != "" && why != s.warned {
		s.warned = why
		s.log.Warn("a retried batch may be stored twice, because the table cannot deduplicate: "+why, zap.Stringer("table", s.table))
	}
	return nil
}

func (s *sink) Write(ctx context.Context, batch sinksdk.Batch) error {
	rows := len(batch.Records)
	if err := s.refuseAfterOverrun(rows); err != nil {
		return err
	}
	content, err := encode(s.rows, batch.Records)
	if err != nil {
		return err
	}
	// With the sink's name, since the tables of two sinks may feed one view.
	parameters := s.insert.forBatch(s.name+"-"+batch.Key(), rows)
	parameters.Set("query", "INSERT INTO "+s.table.quoted()+s.rows.clause())
	err = s.send(ctx, parameters, content)
	if s.storedNothingForWantOfMemory(ctx, err) {
		return sinksdk.TooHeavy(err)
	}
	// If one record is too much, size is not the cause, and the limit stands.
	if limit := exceededLimit(err); limit != "" && rows > 1 {
		if err = s.repeatWithHigherLimit(ctx, parameters, content, limit, err); err == nil {
			s.overran = rows
		}
	}
	return classify(err, s.table.format, s.found, rows)
}

func (s *sink) send(ctx context.Context, parameters url.Values, content *body.Buffer) error {
	output, err := s.server.post(ctx, parameters, content)
	if err == nil && strings.TrimSpace(string(output)) != "" {
		err = unexpectedOutput(output)
	}
	if err != nil {
		return fmt.Errorf("table %s: %w", s.table, err)
	}
	return nil
}

func (s *sink) Close() error {
	s.server.close()
	return nil
}
