package goapi

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
)

// breakingChanges is apidiff's verdict on one package, with Penstock's own rules.
func breakingChanges(name string, released, now *types.Package) (messages []string) {
	for _, change := range apidiff.Changes(released, now).Changes {
		if !change.Compatible && !isAllowed(name, change.Message) {
			messages = append(messages, change.Message)
		}
	}
	if name != "sinksdk" {
		return messages
	}
	// apidiff accepts a new or moved field, which breaks an unkeyed literal.
	for _, typeName := range []string{"Batch", "Record", "Limits"} {
		if was, is := fieldNames(released, typeName), fieldNames(now, typeName); !slices.Equal(was, is) {
			messages = append(messages, fmt.Sprintf("%s: fields changed from %v to %v, but callers may write it unkeyed", typeName, was, is))
		}
	}
	return messages
}

func isAllowed(name, message string) bool {
	if strings.HasPrefix(name, "codecs/") || strings.HasPrefix(name, "platform/") {
		// The only addition that apidiff calls incompatible is an interface's method.
		return strings.HasSuffix(message, ": added") || strings.HasSuffix(message, ": added unexported method")
	}
	// A Server is used only through a pointer, so its private fields are free.
	return name == "wiring" && message == "Server: old is comparable, new is not"
}

func fieldNames(pkg *types.Package, typeName string) (names []string) {
	if object := pkg.Scope().Lookup(typeName); object != nil {
		if structure, ok := object.Type().Underlying().(*types.Struct); ok {
			for field := range structure.Fields() {
				names = append(names, field.Name())
			}
		}
	}
	return names
}

func TestWhichChangesBreakAPackage(t *testing.T) {
	const (
		limits = "type Limits struct{ A, B int }"
		sink   = "type Sink interface{ Write() }"
	)
	for _, c := range []struct{ name, released, now, want string }{
		{"client", "func A() {}", "func A() {}; func B() {}", ""},
		{"client", "func A() {}", "func B() {}", "A: removed"},
		{"client", limits, "type Limits struct{ A, B, C int }", ""},
		{"sinksdk", limits, "type Limits struct{ A, B, c int }", "Limits: fields changed from [A B] to [A B c], but callers may write it unkeyed"},
		{"sinksdk", limits, "type Limits struct{ B, A int }", "Limits: fields changed from [A B] to [B A], but callers may write it unkeyed"},
		{"sinksdk", sink, "type Sink interface{ Write(); Flush() }", "Sink.Flush: added"},
		{"sinksdk", sink, "type Sink interface{ Write(); flush() }", "Sink.flush: added unexported method"},
		{"platform/disk", sink, "type Sink interface{ Write(); Flush() }", ""},
		{"codecs/wire", sink, "type Sink interface{ Write(); flush() }", ""},
		{"platform/disk", sink, "type Sink interface{ Flush() }", "Sink.Write: removed"},
		{"wiring", "type Server struct{ a int }", "type Server struct{ b []int }", ""},
	} {
		got := strings.Join(breakingChanges(c.name, compile(t, c.released), compile(t, c.now)), "\n")
		if got != c.want {
			t.Errorf("%s, from %q to %q: got %q, want %q", c.name, c.released, c.now, got, c.want)
		}
	}
}

func compile(t *testing.T, declarations string) *types.Package {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", "package p; "+declarations, 0)
	must(t, err)
	pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
	must(t, err)
	return pkg
}
