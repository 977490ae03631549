//go:build linux

package cli_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

const onCallPage = "../../docs/on-call.md"

func (h *host) wantMatch(output string, patterns ...string) {
	h.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			h.t.Errorf("want a match for %s in:\n%s", pattern, output)
		}
	}
}

func typedNow() string { return time.Now().UTC().Format("15:04:05.000000") }

// awaitAudit returns an audit log's text once it has the node's latest event.
func (h *host) awaitAudit(path string) (text []byte) {
	h.t.Helper()
	last := fmt.Sprintf(`{"revision":%d,`, must.Get(h.node.Status(h.t.Context())).Revision)
	testcluster.Eventually(h.t, last+" in the audit log", func(context.Context) (err error) {
		if text, err = os.ReadFile(path); err != nil || !strings.Contains(string(text), last) {
			return errors.Join(err, errors.New("it is not there"))
		}
		return nil
	})
	return text
}

func TestOnCallPage(t *testing.T) {
	t.Parallel()
	testcluster.Require(t, "jq", "apt-get install jq")
	dir, ctx := t.TempDir(), t.Context()
	keysFile, auditLog := filepath.Join(dir, "keys.json"), filepath.Join(dir, "audit.jsonl")
	admin := must.Get(keys.Add(keysFile, keys.Key{Name: "oncall", Role: keys.Admin}))
	ciKey := must.Get(keys.Add(keysFile, keys.Key{Name: "ci", Role: keys.Lock}))
	shopKey := must.Get(keys.Add(keysFile, keys.Key{Name: "shop", Role: keys.Lock, Prefixes: []string{"stock/"}}))
	cluster := testcluster.Start(t, testcluster.Config{Nodes: 1, KeysFile: keysFile, Key: admin, Flags: []string{"--audit-log", auditLog}})
	h := &host{t: t, cluster: cluster, node: cluster.Nodes[0], dir: dir, env: append(testcluster.Environ(), "TZ=UTC",
		"PATH="+testcluster.PathWithPicket(t), "PICKET_ENDPOINTS="+cluster.Nodes[0].Listen, "PICKET_CONNECT_TIMEOUT=1m", "PICKET_API_KEY="+admin)}
	ci, shop, long := h.node.WithKey(ciKey), h.node.WithKey(shopKey), new(time.Hour.Milliseconds())
	const label = "pipeline 811\x1b[2J\u202e"

	before := typedNow()
	session := must.Get(ci.OpenSession(ctx, api.SessionRequest{TTLMs: long})).ID
	stuck := must.Get(ci.Acquire(ctx, api.AcquireRequest{Lock: "deploy", Session: session, Label: label}))
	waiter := testcluster.NewID()
	go ci.Acquire(ctx, api.AcquireRequest{Lock: "deploy", ID: waiter, TTLMs: long, WaitMs: *long, Label: "pipeline 812"}) //nolint:errcheck // the history shows its grant
	h.await("deploy", 1, 1)
	stock := must.Get(shop.Acquire(ctx, api.AcquireRequest{Lock: "stock/42", TTLMs: long, Label: "checkout"}))
	for range 5 {
		_, err := shop.Acquire(ctx, api.AcquireRequest{Lock: "stock/42"})
		if busy, ok := errors.AsType[*api.Error](err); !ok || busy.Holders[0].Key != "shop" || !strings.Contains(busy.Message, "checkout (key shop)") {
			t.Fatalf("got %+v", err)
		}
	}
	during := typedNow()
	const wrongKey = "picket_of_another_cluster"
	for _, err := range []error{
		h.node.WithKey(wrongKey).Release(ctx, stock.ID), shop.Release(ctx, stuck.ID), shop.CloseSession(ctx, session),
		shop.Do(ctx, http.MethodDelete, "/v1/members/n1", nil, nil),
	} {
		if code := testcluster.Code(err); code != api.CodeForbidden && code != api.CodeUnauthenticated {
			t.Fatalf("got %v", err)
		}
	}
	_, metrics, err := h.node.Raw(ctx, http.MethodGet, "/metrics", nil)
	must.Do(t, err)
	h.wantMatch(string(metrics), `^picket_key_calls_total\{call="acquire",key="shop",outcome="busy"\} 5$`, `^picket_key_waiters\{key="ci"\} 1$`,
		`^picket_key_longest_wait_seconds\{key="ci"\} [0-9.]*[1-9]`, `^picket_longest_wait_seconds [0-9.]*[1-9]`)
	_, own, err := shop.Raw(ctx, http.MethodGet, "/metrics", nil)
	must.Do(t, err)
	if seen := string(own) + h.run(0, "PICKET_API_KEY="+shopKey+" picket top --json"); !strings.Contains(seen, `key="shop"`) || regexp.MustCompile(`"ci"|"oncall"|deploy`).MatchString(seen) {
		t.Errorf("a key with a prefix sees:\n%s", seen)
	}

	var printed, after string
	walk := func(heading string, blocks int) string {
		script := "set -e\n" + strings.Join(testcluster.Recipe(t, onCallPage, heading, blocks), "")
		output := h.run(0, strings.NewReplacer("--at 02:10", "--at "+during, "02:00", before, "02:15", after, "/var/log/picket", dir).Replace(script))
		printed += output
		return output
	}
	h.wantMatch(walk("It is slow", 2), `^1 +\S+ +1 +0 +ci$`, `^1 +\S+ +1 +0 +deploy +pipeline 811\\x1b\[2J\\u202e \(key ci\), for `, `^waits #1 .* ci +pipeline 812`)
	h.await("deploy", 1, 0)
	after = typedNow()
	audited := h.awaitAudit(auditLog)
	output := walk("Who held it?", 2)
	for _, pattern := range []string{
		`deploy at \S+ \S+ UTC:\n.*\nheld +exclusive +` + fmt.Sprint(stuck.Token) + ` .* revoked +ci +pipeline 811.*\nwaited .* granted +ci +pipeline 812\n`,
		`ended +deploy .* ci +pipeline 811.* revoked, by .*key oncall, "stuck since 02:10"`, `events from .* UTC to .* UTC`,
	} {
		if n := len(regexp.MustCompile(pattern).FindAllString(output, -1)); n != 2 {
			t.Errorf("the cluster and the file must each match %s, but %d do:\n%s", pattern, n, output)
		}
	}
	h.wantMatch(walk("Who floods us?", 2), `^0 +0s +1 +7 +shop$`, `^0 +0s +1 +5 +stock/42 +checkout`)
	h.wantIn(string(must.Get(os.ReadFile(keysFile))), `"rate"`)

	h.wantMatch(h.run(0, "picket show deploy --at "+before), `^deploy was free at .* UTC\nthe next, token `+fmt.Sprint(stuck.Token))
	h.wantMatch(h.run(0, "TZ=UTC picket events --key shop --since 1h"), `granted +stock/42 +\d+ +shop +checkout +-\n\z`)
	h.wantIn(h.run(1, "picket show deploy --at now --audit-log audit.jsonl"), "the audit log ends at")
	for _, wrong := range []string{"show deploy --at 2999-01-01", "show deploy --at 0210", "show deploy --audit-log audit.jsonl", "events --since 1m --until 2m", "events -f --until now", "top --by name"} {
		h.run(64, "picket "+wrong)
	}

	h.node.WaitLog(`msg="revoked a claim" lock=deploy token=` + fmt.Sprint(stuck.Token))
	h.wantMatch(h.node.Log(), `reason="stuck since 02:10" key=oncall from=127`, `msg="refused an API key" cause=unknown from=127`, `may not make" key=shop .*admin key`)
	everything := printed + string(audited) + string(metrics) + h.node.Log() + h.run(0, "picket top --json; picket events --json")
	for _, secret := range []string{admin, ciKey, shopKey, wrongKey, session, stuck.ID, waiter, stock.ID, "\x1b", "\u202e"} {
		if strings.Contains(everything, secret) {
			t.Errorf("%q is in:\n%s", secret, everything)
		}
	}
}

func TestTopAcrossAChangeOfLeader(t *testing.T) {
	h := newHost(t, 3)
	h.run(0, "picket acquire --ttl 1h hot")
	h.start("exec picket run hot -- true")
	h.await("hot", 1, 1)
	h.run(75, "picket run -n hot -- true")
	successor := h.cluster.Follower()
	testcluster.Eventually(t, "a transfer", func(ctx context.Context) error {
		return successor.Do(ctx, http.MethodPost, "/v1/leader", map[string]string{"name": successor.Name}, nil)
	})
	successor.WaitLog(`msg="transferred leadership" member=` + successor.Name)

	var top api.Top
	must.Do(t, json.Unmarshal([]byte(h.run(0, "picket top --by WAIT-TIME --json")), &top))
	if row := top.Locks[0]; row.Waiters != 1 || row.Grants != 1 || row.WaitTimeMs == 0 || row.Refusals != 0 || top.RefusalsWindowMs >= top.WindowMs {
		t.Errorf("got %+v", top)
	}
	h.wantIn(h.run(0, "picket top"), "since this leader took over")
}

func TestTopRefreshesOnATerminal(t *testing.T) {
	h, s := newShell(t)
	s.enter("TERM=xterm picket top --interval 100ms")
	s.expect("\x1b[H", "No lock was granted")
	h.run(0, "picket acquire --ttl 1h fresh")
	s.expect("\x1b[H", "fresh")
	s.press(ctrlC)
	s.wantStatus("0")
}

func TestHistorySaysWhereItBegins(t *testing.T) {
	h := newHost(t, 1)
	long := new(time.Hour.Milliseconds())
	old := must.Get(h.node.Acquire(t.Context(), api.AcquireRequest{Lock: "order/1", TTLMs: long}))
	must.Get(h.node.Acquire(t.Context(), api.AcquireRequest{Lock: "primary", TTLMs: long, Label: "since long ago"}))
	then := typedNow() + "Z"
	must.Do(t, h.node.Release(t.Context(), old.ID))
	// The history is bounded in bytes too, which is the quicker way to fill it.
	names := make([]string, api.MaxLocksPerClaim)
	for i := range names {
		names[i] = fmt.Sprintf("%0*d", api.MaxNameBytes, i)
	}
	session := must.Get(h.node.OpenSession(t.Context(), api.SessionRequest{TTLMs: long})).ID
	holder := must.Get(h.node.Acquire(t.Context(), api.AcquireRequest{Locks: names, Session: session}))
	for seq := uint64(0); must.Get(h.node.Events(t.Context(), "order/", 0)).Begins == nil || seq == 0; {
		var batch api.Batch
		for range 700 {
			seq++
			batch.Calls = append(batch.Calls, api.Call{Change: &api.RenewRequest{ID: holder.ID, Seq: new(seq), Value: new("v")}})
		}
		must.Do(t, h.node.Do(t.Context(), http.MethodPost, "/v1/batch", batch, nil))
	}

	const begins = "the cluster's history begins at"
	h.wantIn(h.run(0, "picket events --prefix order/"), begins)
	h.wantIn(h.run(1, "picket events --prefix order/ --since "+then), begins)
	h.wantIn(h.run(1, "picket events --prefix order/ --until "+then), begins)
	h.start("exec picket events -f --prefix order/ --after 0").WaitLog(begins)
	if output := h.run(1, "picket show order/1 --at "+then); !strings.Contains(output, begins) || strings.Contains(output, "free") {
		t.Errorf("got %s", output)
	}
	h.wantIn(h.run(1, "picket show order/1 --json --at "+then), `"complete":false`)
	h.wantIn(h.run(0, "picket show primary --at now"), "since long ago")
	if output := h.run(0, "picket events --prefix order/ --since now"); strings.Contains(output, begins) {
		t.Errorf("got %s", output)
	}
}
