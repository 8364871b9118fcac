package s3

import (
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"net/url"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/body"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/recordline"
)

// objectFormat gives the same bytes for the same records, every time.
type objectFormat struct {
	lines       recordline.Format
	compression compression
}

type compression struct {
	extension, contentType string
	codec                  *body.Compression
}

var compressions = map[string]compression{
	"gzip": {".gz", "application/gzip", body.Gzip},
	"zstd": {".zst", "application/zstd", body.Zstd},
	"none": {"", "text/plain", nil},
}

func parseFormat(options url.Values) (objectFormat, error) {
	lines, err := recordline.ParseFormat(options.Get("format"))
	if err != nil {
		return objectFormat{}, err
	}
	compression, known := compressions[options.Get("compression")]
	if !known {
		return objectFormat{}, fmt.Errorf("compression: %q is none of gzip, zstd and none", options.Get("compression"))
	}
	return objectFormat{lines, compression}, nil
}

// extension differs for each format, so that different bytes never share a key.
func (f objectFormat) extension() string {
	if f.lines.Bare {
		return ".txt" + f.compression.extension
	}
	return ".jsonl" + f.compression.extension
}

// object is a batch's bytes, with the size and sums that a request states first.
type object struct {
	size        int
	md5, sha256 hash.Hash
	// kept is nil if the bytes outgrew the budget. They are then produced again
	// while they are sent.
	kept    *body.Buffer
	budget  int
	produce func(io.Writer) error
}

func (f objectFormat) encode(records []sinksdk.Record) (*object, error) {
	if err := f.lines.Check(records, 0); err != nil {
		return nil, err
	}
	o := &object{md5: md5.New(), sha256: sha256.New(), kept: new(body.Buffer), budget: recordline.Budget(records)}
	o.produce = func(into io.Writer) error {
		return f.compression.codec.Compress(into, func(w io.Writer) error { return f.lines.Write(w, records) })
	}
	return o, o.produce(o)
}

func (o *object) Write(data []byte) (int, error) {
	o.md5.Write(data)
	o.sha256.Write(data)
	o.size += len(data)
	if o.size > o.budget {
		o.kept = nil
		return len(data), nil
	}
	return o.kept.Write(data)
}

func (o *object) sendBy(send func(io.Reader) error) error {
	if o.kept != nil {
		return send(o.kept.Reader())
	}
	return body.Stream(o.produce, send)
}
