//go:build slow

package ops

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// A real Prometheus, with the sample configuration, watches a cluster that has
// TLS and keys.
func TestSlowPrometheusAnswersEveryPanel(t *testing.T) {
	program := testcluster.Require(t, "prometheus", "apt-get install prometheus")
	host := terminal(t, "PICKET_KEYS_FILE=keys.json")
	admin := host.run(testcluster.Binary(t), "keys", "add", "admin", "--role", "admin")
	writeFile(t, filepath.Join(host.dir, "picket.key"), host.run(testcluster.Binary(t), "keys", "add", "prometheus", "--role", "read")+"\n")
	c := testcluster.Start(t, testcluster.Config{TLS: true, KeysFile: filepath.Join(host.dir, "keys.json"), Key: admin})
	writeFile(t, filepath.Join(host.dir, "picket-ca.crt"), readFile(c.CAFile))
	writeFile(t, filepath.Join(host.dir, "alerts.yml"), readFile(checkout, "deploy/prometheus/alerts.yml"))
	config := strings.ReplaceAll(readFile(checkout, "deploy/prometheus/prometheus.yml"), "15s", "1s")
	for _, n := range c.Nodes {
		config = strings.Replace(config, n.Name+".example.com:7400", n.Listen, 1)
	}
	if strings.Contains(config, "example.com") {
		t.Fatalf("a target is not the test's own:\n%s", config)
	}
	writeFile(t, filepath.Join(host.dir, "prometheus.yml"), config)
	address := testcluster.Address(t)
	testcluster.Spawn(t, "prometheus", host.command(program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address))
	prometheus := testcluster.NewCaller(t, address, nil)
	waitResult := func(query string) {
		t.Helper()
		testcluster.Eventually(t, "a result of "+query, func(ctx context.Context) error {
			var reply struct{ Data struct{ Result []struct{} } }
			err := prometheus.Do(ctx, http.MethodGet, "/api/v1/query?query="+url.QueryEscape(query), nil, &reply)
			if err == nil && len(reply.Data.Result) == 0 {
				return errors.New("it is empty")
			}
			return err
		})
	}

	useLocks(t, c.Nodes[0].Caller)
	for _, query := range dashboardQueries(t) {
		waitResult(query)
	}
	c.Nodes[2].Kill()
	for _, alert := range []string{"PicketNodeDown", "PicketMemberUnreachable", "PicketNoFailureTolerance"} {
		waitResult(`ALERTS{alertname="` + alert + `"}`)
	}
	c.Nodes[1].Kill()
	waitResult(`ALERTS{alertname="PicketNoLeader"}`)
}
