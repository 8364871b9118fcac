package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"net/url"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// postgresPort only names the socket: the server does not listen on TCP.
const postgresPort = "5432"

// methods commit each request on its own. The table has no index.
func (p postgres) methods() []method {
	return []method{
		{"INSERT", isSingle, p.inserts("INSERT INTO records VALUES ($1)", func(records [][]byte) []byte { return records[0] })},
		{"array INSERT", isBatch, p.inserts("INSERT INTO records SELECT unnest($1::bytea[])", byteaArray)},
		{"COPY", func(s shape) bool { return isBatch(s) && s.window == 1 }, p.copies},
	}
}

func (p postgres) connect(ctx context.Context) (*pgconn.PgConn, error) {
	return pgconn.Connect(ctx, "postgres://postgres@/postgres?"+url.Values{"host": {string(p)}, "port": {postgresPort}, "sslmode": {"disable"}}.Encode())
}

func (p postgres) query(ctx context.Context, statements string) ([]*pgconn.Result, error) {
	conn, err := p.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	return conn.Exec(ctx, statements).ReadAll()
}

// takeCount ends with a checkpoint, which leaves log files to reuse.
func (p postgres) takeCount(ctx context.Context) (int, error) {
	results, err := p.query(ctx, "SELECT count(*) FROM records; TRUNCATE records")
	if err == nil {
		_, err = p.query(ctx, "CHECKPOINT")
	}
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(results[0].Rows[0][0]))
}

func (p postgres) inserts(statement string, encode func(records [][]byte) []byte) func([][][]byte) dialer {
	return func(batches [][][]byte) dialer {
		parameters := encodeEach(batches, encode)
		return func(ctx context.Context) (*connection, error) {
			conn, err := p.connect(ctx)
			if err != nil {
				return nil, err
			}
			if _, err := conn.Prepare(ctx, "add", statement, nil); err != nil {
				_ = conn.Close(ctx)
				return nil, err
			}
			pipeline := conn.StartPipeline(ctx)
			send := func(from, to int) error {
				for ; from < to; from++ {
					at := from % len(parameters)
					pipeline.SendQueryPrepared("add", parameters[at:at+1], binaryFormat, nil)
					pipeline.SendPipelineSync()
				}
				return pipeline.Flush()
			}
			hangUp := func() { _, _ = pipeline.Close(), conn.Close(ctx) }
			return &connection{send, func() (int, error) { return awaitCommit(pipeline) }, hangUp}, nil
		}
	}
}

var binaryFormat = []int16{pgtype.BinaryFormatCode}

// awaitCommit reads up to the pipeline's next sync point, which follows a commit.
func awaitCommit(pipeline *pgconn.Pipeline) (int, error) {
	for {
		result, err := pipeline.GetResults()
		reader, more := result.(*pgconn.ResultReader)
		if err == nil && more {
			_, err = reader.Close()
		}
		if err != nil || !more {
			return 1, err
		}
	}
}

// copies have committed by the time that send returns, since COPY cannot be
// pipelined.
func (p postgres) copies(batches [][][]byte) dialer {
	bodies := encodeEach(batches, copyBody)
	return func(ctx context.Context) (*connection, error) {
		conn, err := p.connect(ctx)
		send := func(from, _ int) error {
			_, err := conn.CopyFrom(ctx, bytes.NewReader(bodies[from%len(bodies)]), "COPY records FROM STDIN (FORMAT binary)")
			return err
		}
		return &connection{send, func() (int, error) { return 1, nil }, func() { _ = conn.Close(ctx) }}, err
	}
}

func byteaArray(records [][]byte) (array []byte) {
	const dimensions, hasNulls, lowerBound = 1, 0, 1
	for _, word := range []uint32{dimensions, hasNulls, pgtype.ByteaOID, uint32(len(records)), lowerBound} {
		array = binary.BigEndian.AppendUint32(array, word)
	}
	for _, record := range records {
		array = appendField(array, record)
	}
	return array
}

func copyBody(records [][]byte) []byte {
	body := append([]byte("PGCOPY\n\xff\r\n\x00"), make([]byte, 8)...) // no flags, no extension
	for _, record := range records {
		body = appendField(append(body, 0, 1), record) // a row of one field
	}
	return append(body, 0xff, 0xff)
}

func appendField(to, value []byte) []byte {
	return append(binary.BigEndian.AppendUint32(to, uint32(len(value))), value...)
}
