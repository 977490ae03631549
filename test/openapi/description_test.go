// Package openapi tests the API's description against the server's routes, its
// wire types, its real replies, and the manual.
package openapi

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/google/go-cmp/cmp"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/httpapi"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func load(t *testing.T) *openapi3.T {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromData(read(t, "../../httpapi/openapi.json"))
	if err != nil {
		t.Fatal(err)
	}
	if err := doc.Validate(t.Context()); err != nil {
		t.Fatalf("the description is not valid OpenAPI: %v", err)
	}
	return doc
}

// operations returns "METHOD /path" for all that doc describes, in order.
func operations(doc *openapi3.T) []string {
	var routes []string
	for path, item := range doc.Paths.Map() {
		for method := range item.Operations() {
			routes = append(routes, method+" "+path)
		}
	}
	slices.Sort(routes)
	return routes
}

func TestEveryRouteIsDescribed(t *testing.T) {
	served := slices.Sorted(slices.Values(httpapi.Routes()))
	if diff := cmp.Diff(served, operations(load(t))); diff != "" {
		t.Errorf("routes (-served +described):\n%s", diff)
	}
}

// TestEveryFieldIsDescribed covers the fields that no reply in a test happens
// to have. It follows each wire type to the schema of the same name.
func TestEveryFieldIsDescribed(t *testing.T) {
	schemas := load(t).Components.Schemas
	pending := []reflect.Type{
		reflect.TypeFor[api.Batch](), reflect.TypeFor[api.Answer](), reflect.TypeFor[api.ErrorReply](),
		reflect.TypeFor[api.Status](), reflect.TypeFor[api.Cluster](), reflect.TypeFor[api.MemberRequest](), reflect.TypeFor[api.RenewRequest](),
	}
	for i := 0; i < len(pending); i++ {
		name := pending[i].Name()
		if schemas[name] == nil {
			t.Errorf("api.%s has no schema", name)
			continue
		}
		var fields []string
		for _, field := range reflect.VisibleFields(pending[i]) {
			if field.Anonymous || field.Tag.Get("json") == "-" {
				continue
			}
			tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			fields = append(fields, tag)
			inner := field.Type
			if inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice {
				inner = inner.Elem()
			}
			if inner.Kind() == reflect.Struct && inner.PkgPath() == pending[i].PkgPath() && !slices.Contains(pending, inner) {
				pending = append(pending, inner)
			}
		}
		slices.Sort(fields)
		if diff := cmp.Diff(fields, slices.Sorted(maps.Keys(schemas[name].Value.Properties))); diff != "" {
			t.Errorf("fields of %s (-Go +described):\n%s", name, diff)
		}
	}
}

func TestManualNamesEveryRouteFieldAndCode(t *testing.T) {
	doc, manual := load(t), string(read(t, "../../docs/http-api.md"))
	words := operations(doc)
	for _, schema := range doc.Components.Schemas {
		words = slices.AppendSeq(words, maps.Keys(schema.Value.Properties))
	}
	schemas := doc.Components.Schemas
	for _, value := range slices.Concat(schemas["Error"].Value.Properties["code"].Value.Enum, schemas["Reason"].Value.Enum) {
		words = append(words, value.(string))
	}
	slices.Sort(words)
	for _, word := range slices.Compact(words) {
		if !strings.Contains(manual, "`"+word+"`") && !strings.Contains(manual, `"`+word+`":`) {
			t.Errorf("docs/http-api.md does not mention %s", word)
		}
	}
}
