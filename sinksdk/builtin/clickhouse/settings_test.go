package clickhouse

import (
	"net/url"
	"testing"

	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
)

func TestBadSettingsStopTheStart(t *testing.T) {
	expect.BadSettings(t, Factory(), map[string]string{
		"clickhouse://a,b":                                      "one host",
		"clickhouse://h?async_insert=1":                         "async_insert cannot be set",
		"clickhouse://h?timeout_overflow_mode=break":            "timeout_overflow_mode cannot be set",
		"clickhouse://h?password=x":                             "password cannot be set",
		"clickhouse://h#format=csv":                             "neither RowBinary nor JSONEachRow",
		"clickhouse://h#format=JSONEachRow":                     "needs a table",
		"clickhouse://h#format=JSONEachRow&table=t&id-column=i": "do not apply",
		"clickhouse://h#table=db.":                              "neither TABLE nor DATABASE.TABLE",
		"clickhouse://h#table=":                                 "table: it is empty",
		"clickhouse://h#table=t&id-column=payload":              "must differ",
	})
}

// No test server has replicated or distributed tables.
func TestDeduplicationIsOnOnlyWhereItIsSafe(t *testing.T) {
	current, old := profile{tokenSetting: "", "insert_deduplicate": "1", blockRowsSetting: "100"}, profile{"insert_deduplicate": "1", blockRowsSetting: "100"}
	defaults := map[string]string{plainWindow: "0", replicatedWindow: "1000"}
	const on, off = tokenSetting + "=key", "insert_deduplicate=0"
	for _, test := range []struct {
		profile                                 profile
		engine, definition, parameters, warning string
	}{
		{current, "ReplicatedMergeTree", "", on, ""},
		{current, "SharedReplacingMergeTree", "SETTINGS " + plainWindow + " = 0", on, ""},
		{current, "ReplicatedMergeTree", "SETTINGS " + replicatedWindow + " = 0", on, "set its " + replicatedWindow + " above 0"},
		{current, "Distributed", "", off, "its engine is Distributed, not a MergeTree"},
		{old, "ReplicatedMergeTree", "", off, "the server has no " + tokenSetting},
	} {
		table := description{engine: test.engine, definition: test.definition, serverDefaults: defaults}
		parameters, warning := test.profile.insertSettings(table).forBatch("key", 1).Encode(), test.profile.whyDuplicates(table)
		if parameters != test.parameters || warning != test.warning {
			t.Errorf("%+v: got %q and %q", test, parameters, warning)
		}
	}
}

func TestTheURLMayRepeatASafeSetting(t *testing.T) {
	expect.NoError(t, checkUserSettings(url.Values{"timeout_overflow_mode": {"throw"}}))
}
