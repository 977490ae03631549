package ops

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// metrics is the text of /metrics.
type metrics string

func scrape(t *testing.T, node *testcluster.Caller) metrics {
	t.Helper()
	_, text := send(t, node, "GET /metrics")
	return metrics(text)
}

// value returns that of a series, such as name{label="value"}, or -1 if there
// is no such series.
func (m metrics) value(series string) float64 {
	sample := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (\S+)$`).FindStringSubmatch(string(m))
	if sample == nil {
		return -1
	}
	return must(strconv.ParseFloat(sample[1], 64))
}

func waitMetric(t *testing.T, node *testcluster.Caller, series string, good func(float64) bool) {
	t.Helper()
	testcluster.Eventually(t, series, func(context.Context) error {
		if value := scrape(t, node).value(series); !good(value) {
			return fmt.Errorf("it is %v", value)
		}
		return nil
	})
}

// useLocks makes every metric move. All its text has the word private.
func useLocks(t *testing.T, node *testcluster.Caller) {
	ctx := t.Context()
	session := must(node.OpenSession(ctx, api.SessionRequest{TTLMs: new(hour), Label: "private"})).ID
	must(node.OpenSession(ctx, api.SessionRequest{TTLMs: new(int64(500))}))
	must(node.Acquire(ctx, api.AcquireRequest{Lock: "private/a", TTLMs: new(int64(500)), Label: "private"}))
	must(node.Acquire(ctx, api.AcquireRequest{Lock: "private/a", Session: session, Owner: "private", WaitMs: hour}))
	check(t, node.Release(ctx, must(node.Acquire(ctx, longClaim("private/b"))).ID))
	_, err := node.Acquire(ctx, longClaim("private/a"))
	wantCode(t, "a held lock", err, api.CodeBusy)
	go node.Acquire(ctx, api.AcquireRequest{Lock: "private/a", Session: session, WaitMs: hour}) //nolint:errcheck // it waits until the test ends
	waitQueue(t, node, "private/a", 1)
	send(t, node, "GET /private")
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	// A leader alone counts claims, and may lose a count with its term, so n1
	// gets no rival for a while.
	c := testcluster.New(t, testcluster.Config{TLS: true, Redis: true, Flags: []string{"--election-timeout", "10s"}})
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	n1.Flags = append(n1.Flags, "--election-timeout", "400ms", "--audit-log", filepath.Join(t.TempDir(), "audit.jsonl"))
	for _, n := range c.Nodes {
		n.Start()
	}
	c.WaitReady()
	n3.Kill()
	useLocks(t, n2.Caller)

	for series, want := range map[string]float64{
		"picket_grants_total": 3, "picket_wait_seconds_count": 3, "picket_hold_seconds_count": 2,
		`picket_holds_ended_total{reason="expired"}`: 1, `picket_holds_ended_total{reason="released"}`: 1,
		"picket_sessions_expired_total": 1, "picket_sessions": 1, "picket_locks": 1, "picket_holders": 1, "picket_waiters": 1,
		"picket_is_leader": 1, "picket_failure_tolerance": 0,
		`picket_member_reachable{member="n2"}`: 1, `picket_member_reachable{member="n3"}`: 0,
		`picket_calls_total{call="acquire",outcome="ok"}`: 0, // the follower counted them
	} {
		waitMetric(t, n1.Caller, series, func(got float64) bool { return got == want })
	}
	leader, follower := scrape(t, n1.Caller), scrape(t, n2.Caller)
	for _, series := range []string{
		"picket_commit_seconds_sum", "picket_disk_write_seconds_sum", "picket_hold_seconds_sum", "picket_leader_changes_total",
		`picket_member_lag_entries{member="n3"}`, "picket_tls_cert_expiry_timestamp_seconds",
	} {
		if got := leader.value(series); got <= 0 {
			t.Errorf("%s is %v", series, got)
		}
	}
	wantText(t, string(follower), `{call="acquire",outcome="ok"} 3`+"\n", `{call="acquire",outcome="busy"} 1`+"\n", "picket_grants_total 0\n")
	all := leader + follower
	if strings.Contains(string(all), "private") {
		t.Errorf("a caller's text is in the metrics:\n%s", all)
	}

	t.Run("queries name real metrics", func(t *testing.T) { wantRealNames(t, all) })
	t.Run("the docs list every metric", func(t *testing.T) {
		page := readFile(checkout, "docs/monitoring.md")
		for _, family := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(string(all), -1) {
			if name := family[1]; !regexp.MustCompile(`^(go|process)_`).MatchString(name) && (!strings.HasPrefix(name, "picket_") || !strings.Contains(page, "`"+name+"`")) {
				t.Errorf("%s lacks the prefix picket_, or is not in docs/monitoring.md", name)
			}
		}
	})
}

type rule struct {
	Alert  string `yaml:"alert,omitempty"`
	Record string `yaml:"record,omitempty"`
	Expr   string `yaml:"expr"`
}

type ruleGroup struct {
	Name  string `yaml:"name"`
	Rules []rule `yaml:"rules"`
}

type ruleFile struct {
	Groups []ruleGroup `yaml:"groups"`
}

func alertRules(t *testing.T) []rule {
	var file ruleFile
	check(t, yaml.Unmarshal([]byte(readFile(checkout, "deploy/prometheus/alerts.yml")), &file))
	return file.Groups[0].Rules
}

// dashboardQueries returns the panels' queries, as Grafana would send them.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	check(t, json.Unmarshal([]byte(readFile(checkout, "deploy/grafana/picket.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$job", "picket", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

func wantRealNames(t *testing.T, served metrics) {
	queries := dashboardQueries(t)
	for _, r := range alertRules(t) {
		queries = append(queries, r.Expr)
	}
	for _, query := range queries {
		for _, selector := range regexp.MustCompile(`\b((?:picket|go|process)_\w+)(\{[^}]*\})?`).FindAllStringSubmatch(query, -1) {
			samples := strings.Join(regexp.MustCompile(`(?m)^`+selector[1]+`[{ ].*`).FindAllString(string(served), -1), "\n")
			if samples == "" {
				t.Errorf("no node has %s, in %s", selector[1], query)
			}
			for _, label := range regexp.MustCompile(`(\w+)=~?"([^"]*)"`).FindAllStringSubmatch(selector[2], -1) {
				for value := range strings.SplitSeq(label[2], "|") {
					if pair := fmt.Sprintf("%s=%q", label[1], value); label[1] != "job" && !strings.Contains(samples, pair) {
						t.Errorf("%s never has %s, in %s", selector[1], pair, query)
					}
				}
			}
		}
	}
}

func TestPromtoolAcceptsRulesAndQueries(t *testing.T) {
	t.Parallel()
	promtool := testcluster.Require(t, "promtool", "apt-get install prometheus")
	queries := ruleGroup{Name: "dashboard"}
	for i, query := range dashboardQueries(t) {
		queries.Rules = append(queries.Rules, rule{Record: fmt.Sprint("query", i), Expr: query})
	}
	asRules := writeFile(t, filepath.Join(t.TempDir(), "queries.yml"), string(must(yaml.Marshal(ruleFile{[]ruleGroup{queries}}))))
	folder := shell{t: t, dir: checkout + "/deploy/prometheus"}
	folder.run(promtool, "check", "rules", "alerts.yml", asRules)
	folder.run(promtool, "test", "rules", "alerts_test.yml")
	for _, r := range alertRules(t) {
		wantText(t, readFile(folder.dir, "alerts_test.yml"), `alertname="`+r.Alert+`"`)
		wantText(t, readFile(checkout, "docs/monitoring.md"), "`"+r.Alert+"`")
	}
}
