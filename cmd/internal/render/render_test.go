package render

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestFigures(t *testing.T) {
	for _, c := range [][2]string{
		{Size(0), "0 B"},
		{Size(3 << 19), "1.5 MiB"},
		{Size(-2048), "-2.0 KiB"},
		{Plural(1, "record"), "1 record"},
		{Plural(uint64(16000), "record"), "16,000 records"},
		{Duration(0), "0s"},
		{Duration(123456), "123µs"},
		{Duration(1235 * time.Microsecond), "1.24ms"},
		{Duration(3*time.Hour + 400*time.Millisecond), "3h0m0s"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestTableAlignsAndDisarmsItsCells(t *testing.T) {
	var out strings.Builder
	table := Table{{"SINK", "ERROR"}}
	table.Row("postgres", "a\tb\nc\x1b[2J")
	table.Print(&out)
	if want := "SINK      ERROR\npostgres  a b c [2J\n"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestJSONLeavesURLsReadable(t *testing.T) {
	var out strings.Builder
	if err := JSON(&out, []string{"a&b"}); err != nil || out.String() != "[\n  \"a&b\"\n]\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestProgressDrawsNothingInAFile(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	progress := NewProgress(file, "pushing", 10, Bytes)
	progress.Add(5)
	progress.Say("waiting")
	progress.Close()
	if text, _ := os.ReadFile(file.Name()); string(text) != "waiting\n" {
		t.Errorf("got %q", text)
	}
}
