package fsm_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

// limited applies a command as a key, through an encoded entry with these limits.
func (r *rig) limited(limits fsm.Entry, key string, cmd fsm.Command) *api.Error {
	r.tb.Helper()
	cmd.Caller.Key = key
	limits.Format, limits.Term, limits.Time, limits.Budget, limits.Commands = r.state.Format(), 1, r.now, serverBudget, []fsm.Command{cmd}
	entry, err := fsm.DecodeEntry(limits.Encode())
	if err != nil {
		r.tb.Fatal(err)
	}
	refusal := r.state.Apply(1, entry).Results[0].Refusal
	if err := r.state.Check(); err != nil {
		r.tb.Fatal(err)
	}
	return refusal
}

func wantRefusal(t *testing.T, err *api.Error, message string) {
	t.Helper()
	if (err == nil) != (message == "") || err != nil && (err.Code != api.CodeOverloaded || !strings.Contains(err.Message, message)) {
		t.Fatalf("got %v, want %q", err, message)
	}
}

func TestClaimQuota(t *testing.T) {
	r, limits := newRig(t), fsm.Entry{MaxClaims: 100}
	claim := func(lock string) fsm.Command {
		cmd := r.claim(lock)
		cmd.ClaimQuota = 2
		return cmd
	}
	holder, third := claim("a"), claim("b")
	wantRefusal(t, r.limited(limits, "shop", holder), "")
	wantRefusal(t, r.limited(limits, "shop", claim("a")), "") // a waiter counts too
	r.state = restored(t, written(t, r.state.Snapshot()))
	if err := r.limited(limits, "shop", third); err == nil || err.Quota != api.QuotaClaims {
		t.Fatalf("a third claim got %v", err)
	}
	wantRefusal(t, r.limited(limits, "other", claim("c")), "")
	for _, cmd := range []fsm.Command{holder, {Op: fsm.OpRenew, ID: holder.ID}, release(holder.ID), third} {
		wantRefusal(t, r.limited(limits, "shop", cmd), "")
	}
}

func TestNewLimitsWaitForFormat2(t *testing.T) {
	r := newRigOfFormat(t, 1)
	for range 3 {
		cmd := r.claim(r.id())
		cmd.ClaimQuota, cmd.Caller.Key = 1, "shop"
		entry := &fsm.Entry{Term: 1, Budget: 100, MaxClaims: 3, MaxBytes: 1, KeyShare: 1, Commands: []fsm.Command{cmd}}
		wantRefusal(t, r.state.Apply(1, entry).Results[0].Refusal, "")
	}
}

func TestStateIsBoundedInBytes(t *testing.T) {
	r, limits := newRig(t), fsm.Entry{MaxClaims: 100, MaxBytes: 20_000}
	value := strings.Repeat("v", api.MaxValueBytes)
	small := r.claim("small")
	wantRefusal(t, r.limited(limits, "", small), "")
	for _, want := range []string{"", "", "", "", "--max-state-bytes"} {
		cmd := r.claim(r.id())
		cmd.Value = value
		wantRefusal(t, r.limited(limits, "", cmd), want)
	}
	grow := fsm.Command{Op: fsm.OpRenew, ID: small.ID, Change: fsm.Change{Seq: 1, Value: &value}}
	wantRefusal(t, r.limited(limits, "", grow), "--max-state-bytes")

	limits.MaxBytes = 1 // as under a new leader with less memory
	wantRefusal(t, r.limited(limits, "", fsm.Command{Op: fsm.OpOpenSession, ID: r.id(), TTL: forever}), "--max-state-bytes")
	grow.Change.Value = new("")
	wantRefusal(t, r.limited(limits, "", grow), "")
	wantRefusal(t, r.limited(limits, "", release(small.ID)), "")
}

func TestOneKeyCannotFillTheState(t *testing.T) {
	claim := func(r *rig) fsm.Command { return r.claim(r.id()) }
	session := func(r *rig) fsm.Command { return fsm.Command{Op: fsm.OpOpenSession, ID: r.id(), TTL: forever} }
	for _, c := range []struct {
		limits fsm.Entry
		next   func(*rig) fsm.Command
		want   string
	}{
		{fsm.Entry{MaxClaims: 80, KeyShare: 7}, claim, "share of the cluster's 80 claims"},
		{fsm.Entry{MaxClaims: 80, KeyShare: 7}, session, "share of the cluster's 80 sessions"},
		{fsm.Entry{MaxClaims: 999, MaxBytes: 50_000, KeyShare: 7}, claim, "share of the cluster's 50000 bytes"},
	} {
		r := newRig(t)
		var err *api.Error
		for err == nil {
			err = r.limited(c.limits, "flood", c.next(r))
		}
		wantRefusal(t, err, c.want)
		for range 5 {
			wantRefusal(t, r.limited(c.limits, "quiet", c.next(r)), "")
		}
	}
}

func TestPagesAreBoundedInBytes(t *testing.T) {
	const locks = 600
	r := newRig(t)
	for i := range locks {
		cmd := r.claim(fmt.Sprintf("%04d", i))
		cmd.Value = strings.Repeat("v", api.MaxValueBytes)
		r.must(cmd)
	}
	listed := 0
	for page := (api.LockPage{Next: " "}); page.Next != ""; listed += len(page.Locks) {
		if page = r.state.Locks([]string{""}, page.Next, api.MaxPageSize); len(page.Locks) > 256 {
			t.Fatalf("a page has %d values of 4 KiB", len(page.Locks))
		}
	}
	if listed != locks {
		t.Fatalf("the pages list %d locks of %d", listed, locks)
	}
}

func TestAKeyUsesUpOnlyItsOwnTombstones(t *testing.T) {
	r := newRig(t)
	quiet, first := r.claim("a"), r.claim("b")
	quiet.Caller.Key, first.Caller.Key = "quiet", "flood"
	for _, cmd := range []fsm.Command{quiet, first} {
		r.must(cmd)
		r.must(fsm.Command{Op: fsm.OpRelease, ID: cmd.ID, Caller: cmd.Caller})
	}
	r.state = restored(t, written(t, r.state.Snapshot()))
	flood := make([]fsm.Command, 1000)
	for range 1005 {
		for i := range flood {
			flood[i] = fsm.Command{Op: fsm.OpRelease, ID: r.id(), Caller: first.Caller}
		}
		r.apply(flood...)
	}
	if results := r.apply(quiet, first).Results; results[0].Refusal == nil || results[1].Refusal != nil {
		t.Fatalf("late duplicates of the quiet and the flooding key got %s and %s", describe(results[0]), describe(results[1]))
	}
	r.now += 3 * time.Minute
	r.apply()
	r.must(quiet)
}
