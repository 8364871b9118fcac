package main_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// fingerprint describes every regular file below a folder, by relative path.
func fingerprint(t testing.TB, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, readErr := os.ReadFile(filepath.Join(dir, path))
		if info, err := entry.Info(); err == nil && readErr == nil { // a running server may rename it
			files[path] = fmt.Sprintf("%x %s", sha256.Sum256(content), info.ModTime())
		}
		return nil
	}))
	return files
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func write(t testing.TB, path string, content []byte) {
	t.Helper()
	must(t, os.WriteFile(path, content, 0o600))
}

// saved writes a file and returns its path.
func saved(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	write(t, path, []byte(content))
	return path
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
