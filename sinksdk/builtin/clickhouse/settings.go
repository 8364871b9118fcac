package clickhouse

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	tokenSetting     = "insert_deduplication_token"
	blockRowsSetting = "max_insert_block_size"
	plainWindow      = "non_replicated_deduplication_window"
	replicatedWindow = "replicated_deduplication_window"
)

// safeSettings are what the guarantee needs, whatever the user's profile says.
var safeSettings = map[string]string{
	// A reply must mean that the rows are in the table.
	"async_insert":                    "0",
	"insert_distributed_sync":         "1",
	"send_progress_in_http_headers":   "0",
	"input_format_allow_errors_num":   "0",
	"input_format_allow_errors_ratio": "0",
	"timeout_overflow_mode":           "throw", // with "break", an insert that runs out of time succeeds without its rows
	// A batch must be one block, which is parsed whole before any is stored.
	"input_format_parallel_parsing":     "0",
	"input_format_max_block_size_bytes": "0",
	"input_format_max_block_wait_ms":    "0",
	"input_format_connection_handling":  "0",
	"max_insert_block_size_bytes":       "0",
}

// Old and new spellings of the switch for deduplication.
var (
	deduplicationOn  = map[string]string{"insert_deduplicate": "1", "deduplicate_insert": "enable"}
	deduplicationOff = map[string]string{"insert_deduplicate": "0", "deduplicate_insert": "disable"}
)

func managedSettings() []string {
	return slices.Concat(slices.Collect(maps.Keys(safeSettings)), slices.Collect(maps.Keys(deduplicationOn)), []string{tokenSetting, blockRowsSetting})
}

// checkUserSettings vets the URL's query, which is passed on to the server.
func checkUserSettings(query url.Values) error {
	for _, name := range append(managedSettings(), "query", "query_id", "user", "password", "compress", "decompress") {
		if safe, known := safeSettings[name]; query.Has(name) && (!known || !slices.Equal(query[name], []string{safe})) {
			return fmt.Errorf("%s cannot be set in the URL's query, because the sink manages it", name)
		}
	}
	return nil
}

// profile holds the user's values for those managed settings that the server
// knows. Naming any other would fail the insert.
type profile map[string]string

func readProfile(ctx context.Context, server *server) (profile, error) {
	return server.pairs(ctx, "name", "value", "system.settings WHERE name IN ('"+strings.Join(managedSettings(), "', '")+"')")
}

func (p profile) hasTokens() bool {
	_, known := p[tokenSetting]
	return known
}

// insertSettings are the parameters of every insert.
type insertSettings struct {
	changed   url.Values
	sendToken bool
	blockRows int
}

// insertSettings turns deduplication off wherever it could drop new rows.
// Without a token the server compares content, and equal batches are not
// repeats. Behind another engine, a retry's rows may reach other shards.
func (p profile) insertSettings(table description) insertSettings {
	settings := insertSettings{changed: url.Values{}, sendToken: p.hasTokens() && strings.HasSuffix(table.engine, "MergeTree")}
	settings.blockRows, _ = strconv.Atoi(p[blockRowsSetting]) // if 0, it is always sent
	deduplication := deduplicationOff
	if settings.sendToken {
		deduplication = deduplicationOn
	}
	for _, wanted := range []map[string]string{safeSettings, deduplication} {
		for name, value := range wanted {
			// Only what differs, since a profile may forbid changes.
			if current, known := p[name]; known && current != value {
				settings.changed.Set(name, value)
			}
		}
	}
	return settings
}

func (s insertSettings) forBatch(token string, rows int) url.Values {
	parameters := maps.Clone(s.changed)
	if s.sendToken {
		parameters.Set(tokenSetting, token)
	}
	// One more than the rows, so that the server reads to the end of the
	// request, and notices if it was cut, before it stores the block.
	if rows >= s.blockRows {
		parameters.Set(blockRowsSetting, strconv.Itoa(rows+1))
	}
	return parameters
}

// whyDuplicates returns "" if the table drops a repeated batch.
func (p profile) whyDuplicates(table description) string {
	window, value := plainWindow, table.serverDefaults[plainWindow]
	if strings.HasPrefix(table.engine, "Replicated") || strings.HasPrefix(table.engine, "Shared") {
		window, value = replicatedWindow, table.serverDefaults[replicatedWindow]
	}
	if match := regexp.MustCompile(`\b` + window + ` = '?(\d+)`).FindStringSubmatch(table.definition); match != nil {
		value = match[1]
	}
	switch {
	case !p.hasTokens():
		return "the server has no " + tokenSetting
	case !strings.HasSuffix(table.engine, "MergeTree"):
		return "its engine is " + table.engine + ", not a MergeTree"
	case value == "0", value == "" && window == plainWindow:
		return "set its " + window + " above 0"
	}
	return ""
}
