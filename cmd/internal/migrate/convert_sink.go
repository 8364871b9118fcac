package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// passwordVariable takes the place of a password in sink_url.
const passwordVariable = "SINK_PASSWORD"

// sinkOptions is a [sinks.NAME] table.
type sinkOptions map[string]string

func (c *converter) convertSink() {
	options := sinkOptions{}
	kind := c.choice("sink_type", "noop", "http", "postgres", "mysql", "clickhouse", "s3")
	switch kind {
	case "noop":
		c.warn("weir's sink is noop, its default, which discards every record; with these settings Penstock writes them to out/records.jsonl in its data folder, so set a sink, or sink = 'discard:' to go on discarding")
		return
	case "http":
		c.convertHTTP(options)
	case "postgres":
		c.convertSQL(options, kind, "on_conflict_do_nothing", "postgres", "postgresql")
	case "mysql":
		c.convertSQL(options, kind, "ignore", "mysql")
	case "clickhouse":
		c.convertClickHouse(options)
	case "s3":
		c.convertS3(options)
	}
	if seconds, _ := c.number("sink_timeout_secs"); seconds > 0 {
		options["timeout"] = fmt.Sprint(seconds, "s")
	}
	if records, _ := c.number("sink_max_batch_size"); records > 0 {
		options["batch-records"] = strconv.FormatInt(records, 10)
	}
	c.file.Sinks = map[string]sinkOptions{kind: options}
}

// sinkURL returns sink_url without its password, which the options then name.
func (c *converter) sinkURL(options sinkOptions, schemes ...string) *url.URL {
	value := c.take("sink_url")
	source := cmp.Or(value.source, "sink_url")
	parsed, err := url.Parse(value.text)
	// Never quoted. A stray '@' or '#' means that a password was cut in two.
	if err != nil || !slices.Contains(schemes, parsed.Scheme) || parsed.Opaque != "" || parsed.Fragment != "" ||
		parsed.Scheme != "http" && parsed.Scheme != "https" && strings.Contains(parsed.Path, "@") {
		c.errs = append(c.errs, fmt.Errorf("%s: the sink needs a URL that starts with %s://, with any password percent-encoded", source, schemes[0]))
		return new(url.URL)
	}
	_, hasPassword := parsed.User.Password()
	if hasPassword {
		parsed.User = url.User(parsed.User.Username())
	}
	if query := parsed.Query(); query.Has("password") && !slices.Contains(schemes, "https") {
		query.Del("password")
		parsed.RawQuery, hasPassword = query.Encode(), true
	}
	if hasPassword {
		c.passwordByVariable(options, source)
	}
	return parsed
}

func (c *converter) passwordByVariable(options sinkOptions, source string) {
	options["password-env"] = passwordVariable
	c.warn("the password in " + source + " is left out; give it to the server in the variable " + passwordVariable + ", not percent-encoded")
}

func (c *converter) convertHTTP(options sinkOptions) {
	options["url"] = c.sinkURL(options, "https", "http").String()
	options["format"] = map[string]string{"none": "record", "ndjson": "ndjson"}[c.choice("sink_http_batch", "none", "ndjson")]
	if options["format"] == "record" {
		c.convertConcurrency(options)
	}
	c.secret(options, "token", "sink_bearer_token")
}

// weirConcurrency is weir's default, and maxInFlight is Penstock's limit.
const weirConcurrency, maxInFlight = 8, 64

func (c *converter) convertConcurrency(options sinkOptions) {
	requests, given := c.number("sink_http_concurrency")
	if !given {
		requests = weirConcurrency
	}
	if requests > maxInFlight {
		c.warn(fmt.Sprintf("sink_http_concurrency is %d, and in-flight stops at %d", requests, maxInFlight))
	}
	if requests > 1 {
		options["in-flight"] = strconv.FormatInt(min(requests, maxInFlight), 10)
	}
}

// secret points an option at the variable that weir reads for the key.
func (c *converter) secret(options sinkOptions, option, key string) {
	if value := c.take(key); value.text != "" {
		variable := variablePrefix + strings.ToUpper(key)
		options[option+"-env"] = variable
		c.warn("the value of " + value.source + " is left out; give it to the server in the variable " + variable)
	}
}

func (c *converter) convertSQL(options sinkOptions, kind, ignoreMode string, schemes ...string) {
	prefix := "sink_" + kind + "_"
	options["url"] = c.sinkURL(options, schemes...).String()
	options["table"], options["column"] = c.text(prefix+"table", "weir_records"), c.text(prefix+"column", "payload")
	if c.choice(prefix+"insert_mode", ignoreMode, "plain") == ignoreMode {
		options["on-conflict"] = "ignore"
	}
	if column := c.text(prefix+"id_column", ""); column != "" {
		options["id-column"] = column
		c.warn("the column " + column + " will get Penstock's record IDs, which have 32 hex digits and not 64")
	}
	c.warn("the " + kind + " sink keeps its place in a table of its own, penstock_marks, which its user must be allowed to create")
}

// convertClickHouse turns the URL of the HTTP interface into the sink's.
func (c *converter) convertClickHouse(options sinkOptions) {
	address := c.sinkURL(options, "http", "https")
	port := "80"
	if address.Scheme == "https" {
		options["tls"], port = "true", "443"
	}
	query := address.Query()
	if query.Has("user") {
		address.User = url.User(query.Get("user"))
	}
	if query.Has("password") {
		c.passwordByVariable(options, "sink_url")
	}
	query.Del("user")
	query.Del("password")
	options["url"] = (&url.URL{
		Scheme: "clickhouse", User: address.User, Host: net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port)), RawQuery: query.Encode(),
	}).String()
	options["table"] = c.text("sink_clickhouse_database", "default") + "." + c.text("sink_clickhouse_table", "weir_records")
	options["column"] = c.text("sink_clickhouse_column", "payload")
}

func (c *converter) convertS3(options sinkOptions) {
	bucket := c.text("sink_s3_bucket", "")
	if bucket == "" {
		c.errs = append(c.errs, errors.New("sink_s3_bucket: the s3 sink needs a bucket"))
	}
	options["url"] = (&url.URL{Scheme: "s3", Host: bucket, Path: strings.Trim(c.text("sink_s3_prefix", ""), "/")}).String()
	options["region"] = c.text("sink_s3_region", "us-east-1")
	options["compression"] = c.choice("sink_s3_compression", "zstd", "gzip", "none")
	if endpoint := c.text("sink_s3_endpoint", ""); endpoint != "" {
		options["endpoint"] = endpoint
	}
	if c.choice("sink_s3_force_path_style", "false", "true") == "true" {
		options["addressing"] = "path"
	}
	if options["format"] = "lines"; c.choice("sink_s3_framing", "ndjson", "length-prefixed") != "ndjson" {
		options["format"] = "json"
		c.warn("length-prefixed objects have no equivalent; format = 'json' also keeps any bytes, but their readers must change")
	}
	c.secret(options, "access-key", "sink_s3_access_key_id")
	c.secret(options, "secret-key", "sink_s3_secret_access_key")
}
