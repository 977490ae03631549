package project

import (
	"go/ast"
	"path"
	"slices"
	"strings"
	"testing"
)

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
