package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/penstock-buffer/penstock/cmd/internal/render"
	"github.com/penstock-buffer/penstock/wiring/config"
)

// Conversion is weir's settings in Penstock's terms.
type Conversion struct {
	// TOML is a settings file. It holds no password or token.
	TOML string `json:"toml"`
	// Warnings say what will behave differently, or needs a further step.
	Warnings []string `json:"warnings"`
}

// settingsFile is the part of Penstock's settings that weir's can fill.
type settingsFile struct {
	DataDir        string                 `toml:"data-dir"`
	Socket         string                 `toml:"socket"`
	MetricsAddr    string                 `toml:"metrics-addr,omitempty"`
	Compression    string                 `toml:"compression,omitempty"`
	SegmentSize    int64                  `toml:"segment-size,omitempty"`
	MaxDisk        int64                  `toml:"max-disk,omitempty"`
	Shards         int64                  `toml:"shards,omitempty"`
	MaxConnections int64                  `toml:"max-connections,omitempty"`
	TLSAddr        string                 `toml:"tls-addr,omitempty"`
	TLSCert        string                 `toml:"tls-cert,omitempty"`
	TLSKey         string                 `toml:"tls-key,omitempty"`
	TLSClientCA    string                 `toml:"tls-client-ca,omitempty"`
	DrainOnStop    string                 `toml:"drain-on-stop,omitempty"`
	LogLevel       string                 `toml:"log-level,omitempty"`
	Sinks          map[string]sinkOptions `toml:"sinks,omitempty"`
}

type converter struct {
	unread
	file     settingsFile
	warnings []string
}

func (c *converter) warn(sentence string) { c.warnings = append(c.warnings, sentence) }

// Convert returns the settings of a server that uses that data folder.
func Convert(weir WeirConfig, dataDir string) (Conversion, error) {
	c := &converter{unread: unread{values: maps.Clone(weir.values)}, file: settingsFile{DataDir: dataDir}, warnings: []string{}}
	c.convertSink()
	c.convertListeners()
	c.convertBuffer()
	c.convertLifecycle()
	if err := errors.Join(c.errs...); err != nil {
		return Conversion{}, err
	}
	c.checkTogether()
	for _, key := range slices.Sorted(maps.Keys(c.values)) {
		c.warn(render.Line(c.values[key].source) + " has no equivalent" + whyNone(key))
	}
	for _, stray := range weir.strays {
		c.warn(render.Line(stray) + " is outside [server], where weir ignores it too")
	}
	text, err := toml.Marshal(c.file)
	return Conversion{strings.Replace(string(text), "[sinks]\n", "", 1), c.warnings}, err
}

func (c *converter) convertListeners() {
	// weir's own default, so that its producers need no change.
	c.file.Socket = c.text("socket_path", "/run/weir/weir.sock")
	host := c.text("metrics_bind", "")
	if port, given := c.number("metrics_port"); given || host != "" {
		if !given {
			port = 9185
		}
		c.file.MetricsAddr = net.JoinHostPort(strings.Trim(cmp.Or(host, "127.0.0.1"), "[]"), strconv.FormatInt(port, 10))
	}
	c.file.MaxConnections, _ = c.number("max_connections")
	c.file.TLSAddr, c.file.TLSCert = c.text("tcp_bind", ""), c.text("tls_cert_path", "")
	c.file.TLSKey, c.file.TLSClientCA = c.text("tls_key_path", ""), c.text("tls_client_ca_path", "")
}

func (c *converter) convertBuffer() {
	c.take("wab_dir") // Penstock never works in weir's folder
	c.file.Shards, _ = c.number("shard_count")
	c.file.SegmentSize, _ = c.number("wab_segment_max_bytes")
	if c.file.MaxDisk, _ = c.number("wab_max_bytes"); c.file.MaxDisk == 0 {
		c.warn("weir's buffer has no cap, and Penstock's stops at " + render.Size(config.Default().MaxDisk) + "; set max-disk to what the disk can spare")
	}
	if c.values["wab_compression"].text == "" {
		return
	}
	if c.file.Compression = c.choice("wab_compression", "none", "zstd"); c.file.Compression == "zstd" {
		if level, given := c.number("wab_compression_level"); given {
			c.file.Compression = fmt.Sprint("zstd-", level)
		}
	}
}

func (c *converter) convertLifecycle() {
	if seconds, given := c.number("drain_shutdown_budget_secs"); given {
		c.file.DrainOnStop = (time.Duration(seconds) * time.Second).String()
	}
	switch level := strings.ToLower(c.values["log_level"].text); level {
	case "trace":
		c.file.LogLevel = "debug"
	case "debug", "info", "warn", "error":
		c.file.LogLevel = level
	default:
		return
	}
	c.take("log_level")
}

// checkTogether finds what weir allows and Penstock does not.
func (c *converter) checkTogether() {
	err := c.file.validate()
	if err != nil && c.file.SegmentSize != 0 {
		without := c.file
		if without.SegmentSize = 0; without.validate() == nil {
			c.warn(fmt.Sprintf("wab_segment_max_bytes is left out, so that Penstock picks a size (%v)", err))
			c.file, err = without, nil
		}
	}
	if err != nil {
		c.warn(fmt.Sprintf("these settings will not start as they are: %v", err))
	}
}

func (f settingsFile) validate() error {
	c := config.Default()
	c.DataDir, c.Socket, c.MetricsAddr = f.DataDir, f.Socket, cmp.Or(f.MetricsAddr, c.MetricsAddr)
	c.Compression, c.SegmentSize, c.MaxDisk = cmp.Or(f.Compression, c.Compression), f.SegmentSize, cmp.Or(f.MaxDisk, c.MaxDisk)
	c.Shards, c.MaxConnections = cmp.Or(int(f.Shards), c.Shards), cmp.Or(int(f.MaxConnections), c.MaxConnections)
	c.TLSAddr, c.TLSCert, c.TLSKey, c.TLSClientCA = f.TLSAddr, f.TLSCert, f.TLSKey, f.TLSClientCA
	return c.Validate()
}

var reasons = []struct {
	why  string
	keys []string
}{
	{"Penstock sizes each batch by what arrives", []string{"batch_size", "batch_deadline_ms", "worker_count"}},
	{"Penstock delivers without waiting for a segment to seal", []string{"wab_segment_max_age_secs", "wab_segment_max_lifetime_secs"}},
	{"Penstock retries for ever", []string{"sink_max_retries", "sink_retry_base_delay_ms"}},
	{"weir uses it only for one POST a record; in-flight also sends several batches at once", []string{"sink_http_concurrency"}},
	{"a record may have up to 16 MiB", []string{"max_payload_bytes"}},
	{"dead letters may fill a tenth of max-disk", []string{"dead_letter_max_bytes"}},
	{"a socket's mode decides who may push; see socket-group", []string{"peer_uid_check"}},
	{"log-level takes debug, info, warn or error", []string{"log_level"}},
	{"objects go under dt=…/hour=…", []string{"sink_s3_partition"}},
	{"the bucket's default encryption applies", []string{"sink_s3_sse", "sink_s3_sse_kms_key_id"}},
}

func whyNone(key string) string {
	for _, reason := range reasons {
		if slices.Contains(reason.keys, key) {
			return ": " + reason.why
		}
	}
	return ""
}
