package ops

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// Every later release must open these folders, so they are never written again. A
// new format gets a folder of its own, from the flag below.
const (
	formatOne = "testdata/format-1"
	formatTwo = "testdata/format-2"
)

var newFolder = flag.String("write-data-folder", "", "write a sample data folder at this `path`, which must not exist")

const (
	sampleFloor = 8_000_000_000_000_000
	week        = 7 * 24 * hour
)

// sampleParts are the two halves of the sample: one is read from its snapshot,
// and the other from its log.
var sampleParts = []string{"snapshot", "log"}

func sampleID(part, name string) string { return fmt.Sprintf("sample-claim-%s-%s", part, name) }

// sampleLocks is each half of the sample, with tokens counted from its first.
const sampleLocks = `
a: #5 exclusive "multi"
b: #5 exclusive "multi"
cron: #8 exclusive "cron" ended=true
exclusive: #1 exclusive "job 订单" value=app.example.com:80 | shared "session" priority=5 | exclusive "session" priority=0
limited: #7 exclusive "limited"
owned: #6 exclusive "session" owner=thread, #6 shared "session" owner=thread
semaphore: #3 shared "first" limit=2, #4 shared "second" limit=3
shared: #2 shared "reader"
`

const sampleGrants = 11

func writeSample(t *testing.T, node *testcluster.Caller, part string) {
	ctx, id := t.Context(), func(name string) string { return sampleID(part, name) }
	session := must(node.OpenSession(ctx, api.SessionRequest{ID: id("session"), TTLMs: new(week), Label: "session"})).ID
	closed := must(node.OpenSession(ctx, api.SessionRequest{ID: id("closed")})).ID
	var last api.Grant
	for _, r := range []api.AcquireRequest{
		{ID: "exclusive", Lock: "exclusive", Label: "job 订单", Value: "app.example.com:80"},
		{ID: "shared", Lock: "shared", Label: "reader", Mode: api.Shared},
		{ID: "first", Lock: "semaphore", Label: "first", Mode: api.Shared, Limit: new(int64(2))},
		{ID: "second", Lock: "semaphore", Label: "second", Mode: api.Shared, Limit: new(int64(3))},
		{ID: "multi", Locks: []string{part + "/a", part + "/b"}, Label: "multi"},
		{ID: "owned", Lock: "owned", Session: session, Owner: "thread"},
		{ID: "reentry", Lock: "owned", Session: session, Owner: "thread", Mode: api.Shared},
		{ID: "limited", Lock: "limited", Label: "limited", MaxHoldMs: new(hour)},
		{ID: "cron", Lock: "cron", Label: "cron", MinHoldMs: week},
		{ID: "orphan", Lock: "orphan", Session: closed},
		{ID: "expired", Lock: "revoked", TTLMs: new(int64(500))},
		{ID: "revoked", Lock: "revoked", WaitMs: hour},
	} {
		if r.ID = id(r.ID); r.Lock != "" {
			r.Lock = part + "/" + r.Lock
		}
		if r.Session == "" && r.TTLMs == nil {
			r.TTLMs = new(week)
		}
		last = must(node.Acquire(ctx, r))
	}
	check(t, node.Revoke(ctx, api.RevokeRequest{Lock: part + "/revoked", Token: last.Token, Reason: "stuck", By: "operator"}))
	check(t, node.Release(ctx, id("cron")))
	check(t, node.CloseSession(ctx, closed))
	must(node.Renew(ctx, id("exclusive")))
	must(node.RenewSession(ctx, session))
	for i, r := range []api.AcquireRequest{{ID: id("patient")}, {ID: id("urgent"), Mode: api.Shared, Priority: 5}} {
		r.Lock, r.Session, r.WaitMs = part+"/exclusive", session, week
		go node.Acquire(ctx, r) //nolint:errcheck // it waits until the node is stopped
		waitQueue(t, node, r.Lock, i+1)
	}
}

// writeDataFolder makes the sample for a new format.
func writeDataFolder(t *testing.T, path string) {
	n := testcluster.Start(t, testcluster.Config{Nodes: 1, Redis: true, Flags: []string{"--token-floor", fmt.Sprint(sampleFloor)}}).Nodes[0]
	writeSample(t, n.Caller, sampleParts[0])
	writeFormatTwoSample(t, n, sampleParts[0])
	n.Flags = []string{"--snapshot-entries", "8"}
	n.Restart()
	n.WaitReady()
	waitMetric(t, n.Caller, "picket_snapshots_total", func(count float64) bool { return count > 0 })
	n.Terminate()
	n.Flags = nil
	n.Start()
	n.WaitReady()
	writeSample(t, n.Caller, sampleParts[1])
	writeFormatTwoSample(t, n, sampleParts[1])
	n.Kill()
	check(t, os.CopyFS(path, os.DirFS(n.DataDir)))
}

func field[T comparable](name string, value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprintf(" %s=%v", name, value)
}

func describeLocks(locks []api.LockView, part string, firstToken uint64) string {
	text := "\n"
	for _, lock := range locks {
		var holders []string
		for _, h := range lock.Holders {
			holders = append(holders, fmt.Sprintf("#%d %s %q", h.Token-firstToken+1, h.Mode, h.Label)+
				field("value", h.Value)+field("owner", h.Owner)+field("limit", h.Limit)+field("ended", h.Ended))
		}
		line := strings.Join(holders, ", ")
		for _, w := range lock.Waiters {
			line += fmt.Sprintf(" | %s %q priority=%d", w.Mode, w.Label, w.Priority)
		}
		text += strings.TrimPrefix(lock.Name, part+"/") + ": " + line + "\n"
	}
	return text
}

func onSample(t *testing.T, folder string) *testcluster.Node {
	n := testcluster.New(t, testcluster.Config{Nodes: 1}).Nodes[0]
	check(t, os.CopyFS(n.DataDir, os.DirFS(folder)))
	return n
}

func TestStoredFormatsStillOpen(t *testing.T) {
	t.Parallel()
	if *newFolder != "" {
		writeDataFolder(t, *newFolder)
	}
	folders := must(filepath.Glob("testdata/format-*"))
	for _, folder := range []string{formatOne, formatTwo} {
		if len(must(filepath.Glob(folder+"/snapshots/*/state.bin"))) != 1 {
			t.Fatalf("%s has no snapshot", folder)
		}
	}
	for _, folder := range folders {
		n, grants := onSample(t, folder), sampleGrants
		if folder != formatOne {
			n.RedisAddress, grants = testcluster.Address(t), sampleGrants+formatTwoGrants
		}
		n.Start()
		n.WaitReady()
		for i, part := range sampleParts {
			firstToken := uint64(sampleFloor + 1 + i*grants)
			wantSample(t, n.Caller, part, firstToken, uint64(sampleFloor+1+2*grants+i))
			if folder != formatOne {
				wantFormatTwoSample(t, n, part, firstToken+sampleGrants)
			}
		}
	}
}

func wantSample(t *testing.T, node *testcluster.Caller, part string, firstToken, nextToken uint64) {
	ctx := t.Context()
	if diff := cmp.Diff(sampleLocks, describeLocks(must(node.Locks(ctx, part+"/")).Locks, part, firstToken)); diff != "" {
		t.Errorf("locks in the %s (-want +got):\n%s", part, diff)
	}
	var endings []string
	for _, e := range must(node.Events(ctx, part+"/", 0)).Events {
		if e.Type == api.EventEnded {
			endings = append(endings, string(e.Reason))
		}
	}
	if got := strings.Join(endings, " "); got != "expired revoked released session_ended" {
		t.Errorf("the history in the %s has the endings %q", part, got)
	}
	if lease := must(node.Renew(ctx, sampleID(part, "limited"))).LeaseMs; lease > hour || lease < hour/2 {
		t.Errorf("the maximum hold in the %s leaves %d ms", part, lease)
	}
	if session := must(node.RenewSession(ctx, sampleID(part, "session"))); len(session.Claims) != 4 || session.LeaseMs < week-hour {
		t.Errorf("the session in the %s is %+v", part, session)
	}
	_, err := node.Acquire(ctx, api.AcquireRequest{Lock: part + "/revoked", ID: sampleID(part, "revoked")})
	wantCode(t, "a repeat of the revoked claim", err, api.CodeEnded)
	check(t, node.Release(ctx, sampleID(part, "exclusive")))
	if next := must(node.Renew(ctx, sampleID(part, "urgent"))); next.Token != nextToken {
		t.Errorf("the first waiter in the %s got token %d, want %d", part, next.Token, nextToken)
	}
}

func filesOf(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if files[path] = ""; err == nil && !entry.IsDir() {
			files[path] = readFile(path)
		}
		return err
	}))
	return files
}

func TestNewerFormatIsRefusedAndLeftUntouched(t *testing.T) {
	t.Parallel()
	n := onSample(t, formatOne)
	identity := strings.Replace(readFile(n.DataDir, "node.json"), `"format": 1`, `"format": 999, "novelty": true`, 1)
	writeFile(t, filepath.Join(n.DataDir, "node.json"), identity)
	before := filesOf(t, n.DataDir)
	wantRefusal(t, n, n.DataDir, "format 999", "run the newer release")
	if !cmp.Equal(before, filesOf(t, n.DataDir)) {
		t.Error("the refused folder was changed")
	}
}
