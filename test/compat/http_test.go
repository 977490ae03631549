package compat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func get(t *testing.T, node *testcluster.Node, path string) []byte {
	t.Helper()
	status, body, err := node.Raw(t.Context(), http.MethodGet, path, nil)
	if err != nil || status != http.StatusOK {
		t.Fatalf("GET %s: status %d: %v", path, status, err)
	}
	return body
}

// addRoutes reads the node's OpenAPI description. Package test/openapi shows
// that the description matches what the node does.
func (s surface) addRoutes(t *testing.T, node *testcluster.Node) {
	description := must.Get(openapi3.NewLoader().LoadFromData(get(t, node, "/openapi.json")))
	for path, item := range description.Paths.Map() {
		for method, operation := range item.Operations() {
			route := "route " + method + " " + path
			s.add(route)
			for _, ref := range slices.Concat(item.Parameters, operation.Parameters) {
				p := ref.Value
				s.addField(route+" takes "+p.In+" "+p.Name, p.Schema.Value, p.Required, true)
			}
			if body := operation.RequestBody; body != nil {
				for _, media := range body.Value.Content {
					s.addField(route+" takes body", media.Schema.Value, body.Value.Required, true)
				}
			}
			for status, response := range operation.Responses.Map() {
				s.add(route, "answers", status)
				for mediaType, media := range response.Value.Content {
					switch {
					case media.Schema == nil:
					case status == "200":
						s.addField(route+" gives "+mediaType+" body", media.Schema.Value, true, false)
					default: // all errors have one shape
						s.addField("error body", media.Schema.Value, true, false)
					}
				}
			}
		}
	}
}

// addField notes a field and those inside it. A caller relies on a request's
// field staying optional, and on a reply's field staying present.
func (s surface) addField(name string, schema *openapi3.Schema, required, inRequest bool) {
	s.add(append([]string{name}, schema.Type.Slice()...)...)
	switch {
	case inRequest && !required:
		s.add(name, "may be left out")
	case !inRequest && required:
		s.add(name, "is always there")
	}
	for _, value := range schema.Enum {
		s.add(name, "may be", fmt.Sprint(value))
	}
	for field, ref := range schema.Properties {
		if field == "error" && name != "error body" {
			s.add(name + ".error")
			continue
		}
		s.addField(name+"."+field, ref.Value, slices.Contains(schema.Required, field), inRequest)
	}
	if schema.Items != nil {
		s.addField(name+"[]", schema.Items.Value, true, inRequest)
	}
	for _, ref := range slices.Concat(schema.AllOf, schema.OneOf, schema.AnyOf) {
		s.addField(name, ref.Value, required, inRequest)
	}
}

// addMetrics notes each metric's type and labels. Only a leader has them all.
func (s surface) addMetrics(t *testing.T, c *testcluster.Cluster) {
	testcluster.Eventually(t, "the metrics of a leader that has ended a claim", func(ctx context.Context) error {
		leader := c.Leader()
		grant, err := leader.Acquire(ctx, api.AcquireRequest{Lock: testcluster.NewID()})
		if err := errors.Join(err, leader.Release(ctx, grant.ID)); err != nil {
			return err
		}
		must.Do(t, leader.Do(ctx, http.MethodGet, "/v1/members", nil, nil))
		s.addScrape(t, leader)
		if c.Leader() != leader {
			return errors.New("the leader changed")
		}
		return nil
	})
}

// addOptionalMetrics notes the metrics that need API keys, a waiter, an audit log or a Redis port.
func (s surface) addOptionalMetrics(t *testing.T) {
	dir := t.TempDir()
	keysFile := filepath.Join(dir, "keys.json")
	c := testcluster.Start(t, testcluster.Config{
		Nodes: 1, Redis: true, Flags: []string{"--audit-log", filepath.Join(dir, "audit.jsonl")},
		KeysFile: keysFile, Key: must.Get(keys.Add(keysFile, keys.Key{Name: "someone", Role: keys.Admin})),
	})
	node, hour := c.Nodes[0], time.Hour.Milliseconds()
	request := api.AcquireRequest{Lock: "held", TTLMs: &hour, WaitMs: hour}
	must.Get(node.Acquire(t.Context(), request))
	go node.Acquire(t.Context(), request) //nolint:errcheck // it waits until the test ends
	testcluster.Eventually(t, "a waiter", func(ctx context.Context) error {
		if lock, err := node.Lock(ctx, "held"); err != nil || lock.WaiterCount == 0 {
			return errors.Join(errors.New("nobody waits"), err)
		}
		return nil
	})
	s.addScrape(t, node)
}

func (s surface) addScrape(t *testing.T, node *testcluster.Node) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	for name, family := range must.Get(parser.TextToMetricFamilies(bytes.NewReader(get(t, node, "/metrics")))) {
		if !strings.HasPrefix(name, "picket_") {
			continue
		}
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		s.add("metric", name+"{"+strings.Join(labels, ",")+"}", strings.ToLower(family.GetType().String()))
	}
}
