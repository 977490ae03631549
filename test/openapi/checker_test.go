package openapi

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

func init() {
	openapi3filter.RegisterBodyDecoder("application/x-ndjson", decodeLines)
}

func decodeLines(body io.Reader, _ http.Header, _ *openapi3.SchemaRef, _ openapi3filter.EncodingFn) (any, error) {
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	var lines []any
	err = json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(string(data)), "\n", ",")+"]"), &lines)
	return lines, err
}

// checker sends requests to a real node, and holds both them and the replies
// against the description.
type checker struct {
	t      *testing.T
	doc    *openapi3.T
	router routers.Router
	// succeeded has each "METHOD /path" that has answered 200.
	succeeded map[string]bool
}

func newChecker(t *testing.T) *checker {
	doc := load(t)
	// The description lets replies grow, but today's must have no unknown field.
	for _, schema := range doc.Components.Schemas {
		if len(schema.Value.Properties) > 0 {
			schema.Value.AdditionalProperties.Has = new(false)
		}
	}
	router, err := gorillamux.NewRouter(doc)
	if err != nil {
		t.Fatal(err)
	}
	return &checker{t: t, doc: doc, router: router, succeeded: map[string]bool{}}
}

// request takes a line such as `POST /v1/renew {"id":"…"}`.
func (c *checker) request(node *testcluster.Caller, line string) *http.Request {
	c.t.Helper()
	method, rest, _ := strings.Cut(line, " ")
	path, body, _ := strings.Cut(rest, " ")
	request, err := node.Request(c.t.Context(), method, path, []byte(body))
	if err != nil {
		c.t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	return request
}

type exchange struct {
	status int
	body   []byte
	// objection is what the description has against the request, if anything.
	objection error
}

// try fails the test if the reply is not as described.
func (c *checker) try(node *testcluster.Caller, line string) exchange {
	c.t.Helper()
	request := c.request(node, line)
	route, parameters, err := c.router.FindRoute(request)
	if err != nil {
		c.t.Fatalf("%.200s is not described: %v", line, err)
	}
	options := &openapi3filter.Options{
		IncludeResponseStatus: true, RejectWhenRequestBodyNotSpecified: true, SkipSettingDefaults: true,
		AuthenticationFunc: openapi3filter.NoopAuthenticationFunc,
	}
	input := &openapi3filter.RequestValidationInput{Request: request, PathParams: parameters, Route: route, Options: options}
	objection := openapi3filter.ValidateRequest(c.t.Context(), input)

	response, err := node.HTTP.Do(c.request(node, line))
	if err != nil {
		c.t.Fatalf("%.200s: %v", line, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil {
		err = openapi3filter.ValidateResponse(c.t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: input, Status: response.StatusCode, Header: response.Header,
			Body: io.NopCloser(bytes.NewReader(body)), Options: options,
		})
	}
	if err != nil {
		c.t.Fatalf("%.200s: the reply %d %.500s is not as described: %v", line, response.StatusCode, body, err)
	}
	if response.StatusCode == http.StatusOK {
		c.succeeded[route.Method+" "+route.Path] = true
	}
	return exchange{response.StatusCode, body, objection}
}

// expect sends a request that the description allows, and returns the reply.
func (c *checker) expect(node *testcluster.Caller, status int, format string, args ...any) []byte {
	c.t.Helper()
	line := fmt.Sprintf(format, args...)
	got := c.try(node, line)
	if got.objection != nil {
		c.t.Fatalf("%.200s is not as described: %v", line, got.objection)
	}
	if got.status != status {
		c.t.Fatalf("%.200s: got %d %s, want %d", line, got.status, got.body, status)
	}
	return got.body
}

// firstMessage opens a stream, and checks its first message against a schema.
func (c *checker) firstMessage(node *testcluster.Caller, line, schema string) {
	c.t.Helper()
	request := c.request(node, line)
	request.Header.Set("Accept", "text/event-stream")
	response, err := node.HTTP.Do(request)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	if kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); kind != "text/event-stream" {
		c.t.Fatalf("%s: got %s of type %q, want a stream", line, response.Status, kind)
	}
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if data, ok := strings.CutPrefix(lines.Text(), "data:"); ok {
			if err := c.doc.Components.Schemas[schema].Value.VisitJSON(decode[any](c.t, []byte(data))); err != nil {
				c.t.Fatalf("%s: %s is not an %s: %v", line, data, schema, err)
			}
			return
		}
	}
	c.t.Fatalf("%s: the stream ended with no message", line)
}

func decode[T any](t *testing.T, data []byte) T {
	t.Helper()
	var value T
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatalf("decode %s: %v", data, err)
	}
	return value
}
