// Package render prints what commands report: tables, figures, JSON and
// progress.
package render

import (
	"encoding/json"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// JSON prints a report, indented.
func JSON[Report any](out io.Writer, report Report) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}

// Size returns a rounded number of bytes, such as "1.5 MiB".
func Size(bytes int64) string {
	if bytes < 0 {
		return "-" + humanize.IBytes(-uint64(bytes))
	}
	return humanize.IBytes(uint64(bytes))
}

// Count returns a number with its thousands marked, such as "16,000".
func Count[N ~int | ~int64 | ~uint64](n N) string { return humanize.Comma(int64(n)) }

// Plural counts a noun: "1 record", "16,000 batches".
func Plural[N ~int | ~int64 | ~uint64](n N, noun string) string {
	return english.Plural(int(n), noun, "")
}

// Duration returns three significant digits, or whole seconds from a minute.
func Duration(d time.Duration) string {
	if d.Abs() >= time.Minute {
		return d.Round(time.Second).String()
	}
	unit := time.Nanosecond
	for d.Abs() >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit).String()
}
