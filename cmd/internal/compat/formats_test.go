package compat

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// addJSON adds the path and type of every field in a series of JSON values.
func (n names) addJSON(t *testing.T, source, text string) {
	t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			t.Errorf("%s is not JSON: %v in %.200q", source, err, text)
			return
		}
		n.addValue(source+": $", value)
	}
}

func (n names) addValue(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		n.add(path, "object")
		for key, field := range value {
			n.addValue(path+"."+key, field)
		}
	case []any:
		n.add(path, "array")
		for _, element := range value {
			n.addValue(path+"[]", element)
		}
	case string:
		n.add(path, "string")
	case float64:
		n.add(path, "number")
	case bool:
		n.add(path, "boolean")
	}
}

// The go_ and process_ metrics are left out, since they follow the toolchain.
var (
	metricType = regexp.MustCompile(`(?m)^# TYPE (penstock_\w+ \w+)`)
	series     = regexp.MustCompile(`(?m)^(penstock_\w+)\{(.*)\}`)
	label      = regexp.MustCompile(`(\w+)="(?:[^"\\]|\\.)*"`)
)

// addMetrics adds the name, type and label names of every metric in a scrape.
func (n names) addMetrics(scrape string) {
	for _, match := range metricType.FindAllStringSubmatch(scrape, -1) {
		n.add(match[1])
	}
	for _, match := range series.FindAllStringSubmatch(scrape, -1) {
		for _, pair := range label.FindAllStringSubmatch(match[2], -1) {
			n.add(match[1], "label", pair[1])
		}
	}
}

func TestOnlyRemovalsAndChangesAreMissing(t *testing.T) {
	seen := names{}
	seen.addJSON(t, "a", `{"kept":1,"added":1,"retyped":"1"} {"list":[{"kept":true},{"new_name":1}]}`)
	seen.addMetrics("# TYPE penstock_a counter\npenstock_a{added=\"x\\\",gone=\\\"\",kept=\"y\"} 1\n")
	kept := []string{"a: $.kept number", "a: $.list[].kept boolean", "penstock_a counter", "penstock_a label kept"}
	gone := []string{"a: $.retyped number", "a: $.list[].old_name number", "b: $.kept number", "penstock_a gauge", "penstock_a label gone"}
	if got := seen.missing(strings.Join(append(kept, gone...), "\r\n")); !slices.Equal(got, gone) {
		t.Errorf("got %q, want %q", got, gone)
	}
}
