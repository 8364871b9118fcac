// Package goapi compares the kept packages with their last release. It is a
// module of its own, so that Penstock's importers do not inherit apidiff.
//
// testdata holds each package's export data as gcexportdata.Write encodes it.
// That format follows the version of x/tools in go.mod, and not the toolchain.
package goapi

import (
	"bytes"
	"flag"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/gcexportdata"
)

const module = "github.com/penstock-buffer/penstock/"

var (
	refresh = flag.Bool("refresh", false, "save the tree's API as the baseline, unless it breaks the old one")
	kept    = []string{"./client", "./sinksdk/...", "./wiring", "./wiring/config", "./cmd/cli", "./codecs/...", "./platform/disk", "./platform/socket"}
)

func TestReleasedAPIIsKept(t *testing.T) {
	tree := loadTree(t)
	baselines, err := filepath.Glob("testdata/*.api")
	must(t, err)
	if len(baselines) == 0 && !*refresh {
		t.Fatal("testdata holds no baseline")
	}
	for _, file := range baselines {
		name := strings.ReplaceAll(strings.TrimSuffix(filepath.Base(file), ".api"), ".", "/")
		if tree[name] == nil {
			t.Errorf("%s: the package is gone", name)
			continue
		}
		data, err := os.ReadFile(file)
		must(t, err)
		released, err := gcexportdata.Read(bytes.NewReader(data), token.NewFileSet(), map[string]*types.Package{}, module+name)
		must(t, err)
		for _, message := range breakingChanges(name, released, tree[name]) {
			t.Errorf("%s: %s", name, message)
		}
	}
	if !*refresh || t.Failed() {
		return
	}
	for name, pkg := range tree {
		var data bytes.Buffer
		// Without positions, the baseline holds no path of the machine that wrote it.
		must(t, gcexportdata.Write(&data, token.NewFileSet(), pkg))
		must(t, os.WriteFile(filepath.Join("testdata", strings.ReplaceAll(name, "/", ".")+".api"), data.Bytes(), 0o644))
	}
}

// loadTree returns the kept packages by their path in the module. It reads them
// with the toolchain's own importer, which always knows its compiler's format.
func loadTree(t *testing.T) map[string]*types.Package {
	list := exec.Command("go", append([]string{"list", "-export", "-f", "{{if .GoFiles}}{{.ImportPath}} {{.Export}}\n{{end}}"}, kept...)...)
	// The platform packages differ by system, and the baseline is of Linux.
	list.Dir, list.Env, list.Stderr = "../../../..", append(os.Environ(), "GOOS=linux"), os.Stderr
	output, err := list.Output()
	must(t, err)
	tree := map[string]*types.Package{}
	for line := range strings.Lines(string(output)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), " ")
		if slices.Contains(strings.Split(path, "/"), "internal") {
			continue
		}
		open := func(string) (io.ReadCloser, error) { return os.Open(export) }
		tree[strings.TrimPrefix(path, module)], err = importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
		must(t, err)
	}
	return tree
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
