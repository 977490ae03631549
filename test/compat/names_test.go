package compat

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const module = "github.com/picketlock/picket"

var unimportable = regexp.MustCompile(`/(internal|test|cmd|examples)(/|$)`)

// addGoNames notes the exported names of every package that another module can import.
func (s surface) addGoNames(t *testing.T) {
	root := testcluster.Root(t)
	var packages []string
	for _, path := range strings.Fields(run(t, root, "go", "list", "./...")) {
		if !unimportable.MatchString(path) {
			packages = append(packages, path)
		}
	}
	compiled := map[string]string{}
	for line := range strings.Lines(run(t, root, "go", append([]string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, packages...)...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = file
	}
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for _, path := range packages {
		scope := must.Get(imports.Import(path)).Scope()
		for _, name := range scope.Names() {
			if token.IsExported(name) {
				s.addGoObject("go "+strings.TrimPrefix(path, module+"/")+"."+name, scope.Lookup(name))
			}
		}
	}
}

func (s surface) addGoObject(name string, object types.Object) {
	switch object := object.(type) {
	case *types.TypeName:
		s.addGoType(name, object.Type())
	case *types.Const:
		s.add(name, "const", typeText(object.Type()))
		if _, isEnum := object.Type().(*types.Named); isEnum && typeText(object.Type()) != "time.Duration" { // a limit may rise
			s.add(name, "=", object.Val().ExactString())
		}
	case *types.Var:
		s.add(name, "var", typeText(object.Type()))
	default:
		s.add(name, typeText(object.Type()))
	}
}

func (s surface) addGoType(name string, typ types.Type) {
	switch underlying := typ.Underlying().(type) {
	case *types.Struct:
		s.add(name, "type struct")
		for field := range underlying.Fields() {
			if field.Exported() {
				s.add(name+"."+field.Name(), "field", typeText(field.Type()))
			}
		}
	case *types.Interface: // in one fact, because a new method breaks those who implement it
		var methods []string
		for method := range underlying.Methods() {
			methods = append(methods, method.Name())
		}
		s.add(name, "type interface {"+strings.Join(methods, ", ")+"}")
	default:
		s.add(name, "type", typeText(underlying))
	}
	if types.Comparable(typ) {
		s.add(name, "is comparable")
	}
	for receiver, typ := range map[string]types.Type{"method": typ, "pointer method": types.NewPointer(typ)} {
		for method := range types.NewMethodSet(typ).Methods() {
			if method.Obj().Exported() {
				s.add(name+"."+method.Obj().Name(), receiver, typeText(method.Type()))
			}
		}
	}
}

// typeText leaves out the names of a function's parameters and results, which may change.
func typeText(typ types.Type) string {
	if f, ok := typ.(*types.Signature); ok && f.TypeParams() == nil {
		typ = types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic())
	}
	return types.TypeString(typ, (*types.Package).Name)
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var list []*types.Var
	for v := range tuple.Variables() {
		list = append(list, types.NewParam(token.NoPos, nil, "", v.Type()))
	}
	return types.NewTuple(list...)
}
