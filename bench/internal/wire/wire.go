// Package wire calls one Picket node's HTTP API with no retries, so that a
// benchmark sees every refusal.
package wire

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/picketlock/picket/api"
)

// maxAnswerBytes has room for a page of locks.
const maxAnswerBytes = 16 << 20

// Node is an HTTP/2 connection to a node. It is safe for concurrent use.
type Node struct {
	// Key is the API key to send, if any.
	Key string

	url  string
	http *http.Client
}

// Dial connects at the first call.
func Dial(addr string) *Node {
	transport := &http.Transport{Protocols: new(http.Protocols), MaxConnsPerHost: 1}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return &Node{url: "http://" + addr, http: &http.Client{Transport: transport}}
}

// Close drops the connection.
func (n *Node) Close() { n.http.CloseIdleConnections() }

// do returns the body of a success, or else the node's *api.Error.
func (n *Node) do(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, n.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if n.Key != "" {
		request.Header.Set("Authorization", "Bearer "+n.Key)
	}
	reply, err := n.http.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode == http.StatusOK {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	var refusal api.ErrorReply
	if json.UnmarshalRead(reply.Body, &refusal) != nil || refusal.Error == nil {
		return nil, fmt.Errorf("%s: %s", path, reply.Status)
	}
	return nil, refusal.Error
}

// Status is the node's own view.
func (n *Node) Status(ctx context.Context) (status api.Status, err error) {
	body, err := n.do(ctx, http.MethodGet, "/v1/status", nil)
	if err != nil {
		return status, err
	}
	defer body.Close()
	err = json.UnmarshalRead(body, &status)
	return status, err
}

// Metrics reads the named counters and gauges, which have no labels.
func (n *Node) Metrics(ctx context.Context, names ...string) ([]float64, error) {
	body, err := n.do(ctx, http.MethodGet, "/metrics", nil)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(body)
	if err != nil {
		return nil, err
	}
	values := make([]float64, len(names))
	for i, name := range names {
		series := families[name].GetMetric()
		if len(series) != 1 {
			return nil, fmt.Errorf("/metrics has %d series named %s", len(series), name)
		}
		values[i] = series[0].GetGauge().GetValue() + series[0].GetCounter().GetValue()
	}
	return values, nil
}

// Batch sends the calls, and passes each answer to handle as it arrives. It
// stops at the first error from handle.
func (n *Node) Batch(ctx context.Context, calls []api.Call, handle func(api.Answer) error) error {
	request, err := json.Marshal(api.Batch{Calls: calls})
	if err != nil {
		return err
	}
	body, err := n.do(ctx, http.MethodPost, "/v1/batch", request)
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxAnswerBytes)
	answered := 0
	for ; lines.Scan(); answered++ {
		var answer api.Answer
		if err := json.Unmarshal(lines.Bytes(), &answer); err != nil {
			return err
		}
		if err := handle(answer); err != nil {
			return err
		}
	}
	if lines.Err() == nil && answered != len(calls) {
		return fmt.Errorf("a batch of %d calls had %d answers", len(calls), answered)
	}
	return lines.Err()
}

// All sends the calls, and returns the first refusal as an error.
func (n *Node) All(ctx context.Context, calls ...api.Call) error {
	return n.Batch(ctx, calls, func(answer api.Answer) error {
		if answer.Error != nil {
			return answer.Error
		}
		return nil
	})
}
