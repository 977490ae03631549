// Package project checks the repository itself: its layers and its manual.
package project

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	root   = "../.."
	module = "github.com/picketlock/picket/"
)

// files returns the repository's files with a suffix, by slashed path from its root.
func files(t *testing.T, suffix string) []string {
	t.Helper()
	var found []string
	err := filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return filepath.SkipDir
		}
		if strings.HasSuffix(file, suffix) {
			found = append(found, strings.TrimPrefix(filepath.ToSlash(file), root+"/"))
		}
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d %s files: %v", len(found), suffix, err)
	}
	return found
}

func parse(t *testing.T, file string) *ast.File {
	t.Helper()
	parsed, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, file), nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestImportRules(t *testing.T) {
	// All that these packages may import, besides the standard library.
	only := map[string][]string{
		"api":     {},
		"fsm":     {module + "api", "github.com/tidwall/btree"},
		"client":  {module + "api"},
		"fencing": {module + "api", module + "internal/durable", "go.etcd.io/bbolt", "go.etcd.io/bbolt/errors"},
	}
	// The only packages that may import these.
	owners := map[string][]string{
		"github.com/hashicorp/": {"raft"},
		module + "fsm":          {"raft", "httpapi"},
		module + "raft":         {"httpapi", "internal/server", "cmd/picket"},
		module + "httpapi":      {"httpapi", "internal/server"},
	}
	for _, file := range files(t, ".go") {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		for _, spec := range parse(t, file).Imports {
			from, to := path.Dir(file), strings.Trim(spec.Path.Value, `"`)
			first, _, _ := strings.Cut(to, "/")
			if allowed, limited := only[from]; limited && strings.Contains(first, ".") && !slices.Contains(allowed, to) {
				t.Errorf("%s imports %s", file, to)
			}
			for prefix, allowed := range owners {
				if strings.HasPrefix(to, prefix) && !slices.Contains(allowed, from) {
					t.Errorf("%s imports %s, which is for %v alone", file, to, allowed)
				}
			}
		}
	}
}

func TestStateMachineHasNoClockGoroutineOrIO(t *testing.T) {
	banned := []string{"time.Now", "time.Since", "time.Until", "time.After", "time.Sleep", "time.New", "time.Tick", "os.", "net.", "rand.", "sync.", "slog.", "log.", "maphash."}
	for _, file := range files(t, ".go") {
		if path.Dir(file) != "fsm" || strings.HasSuffix(file, "_test.go") {
			continue
		}
		for node := range ast.Preorder(parse(t, file)) {
			switch node := node.(type) {
			case *ast.GoStmt:
				t.Errorf("%s starts a goroutine", file)
			case *ast.SelectorExpr:
				if pkg, ok := node.X.(*ast.Ident); ok {
					name := pkg.Name + "." + node.Sel.Name
					if slices.ContainsFunc(banned, func(start string) bool { return strings.HasPrefix(name, start) }) {
						t.Errorf("%s uses %s", file, name)
					}
				}
			}
		}
	}
}
