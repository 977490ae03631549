package fsm_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keyspace"
)

func wantCode(t *testing.T, err *api.Error, code api.Code) {
	t.Helper()
	if err == nil || err.Code != code {
		t.Fatalf("got %v, want %s", err, code)
	}
}

func (r *keyRig) revocation(name string, token uint64) fsm.Command {
	return fsm.Command{Op: fsm.OpRevoke, ID: r.id(), Locks: []string{name}, Token: token}
}

func TestKeyAndClaimExcludeEachOther(t *testing.T) {
	r := newKeyRig(t)
	try, waiter := r.claim("db3:a"), r.claim("db3:a")
	try.Wait = 0
	r.do(setKey("db3:a", "me", 0), try, waiter)
	wantCode(t, r.out.Results[0].Refusal, api.CodeBusy)
	token := r.get("db3:a").Token
	if _, err := r.state.Validate("db3:a", token); err != nil || !r.out.Results[1].Waiting {
		t.Fatalf("the key's token: %v; the waiter: %+v", err, r.out.Results[1])
	}

	// Not even within one script can a key overtake the waiter.
	wantCode(t, r.try(together(deleteKey("db3:a"), setKey("db3:a", "again", 0))), api.CodeBusy)
	r.do(deleteKey("db3:a"))
	if len(r.out.Settled) != 1 || r.out.Settled[0].Token <= token {
		t.Fatalf("after the delete: %+v", r.out.Settled)
	}
	if got := r.get("db3:a"); !got.Native || got.TTL != forever {
		t.Fatalf("the claim looks like %+v", got)
	}
	wantCode(t, r.try(setKey("db3:a", "me", 0)), api.CodeBusy)
	wantCode(t, r.try(deleteKey("db3:a")), api.CodeInvalid)
	wantCode(t, r.try(expireKey("db3:a", 1)), api.CodeInvalid)
}

func TestMinimumHoldAndHoldOffLookTaken(t *testing.T) {
	r := newKeyRig(t)
	r.state = fsm.New()
	r.state.Apply(1, &fsm.Entry{Format: 2, Term: 1, Open: true, Budget: serverBudget, HoldOff: time.Minute})
	wantCode(t, r.try(setKey("a", "me", 0)), api.CodeBusy)
	r.now = time.Minute
	r.do(setKey("a", "me", 0))

	held := r.claim("b")
	held.MinHold = time.Second
	r.commit(r.entry(held, release(held.ID)))
	if got := r.get("b"); !got.Native || got.TTL != time.Second {
		t.Fatalf("the minimum hold looks like %+v", got)
	}
}

func TestKeyExpiresAtItsDeadlineAndNoEarlier(t *testing.T) {
	r := newKeyRig(t)
	r.limits.Budget = 1 // so that b is due, and still there
	r.do(together(setKey("a", "me", time.Second), setKey("b", "me", time.Second)))
	token := r.get("b").Token
	r.now = time.Second - 1
	if r.commit(r.entry()); r.get("b").TTL != 1 {
		t.Fatalf("just before its deadline: %+v", r.get("b"))
	}
	r.now++
	r.commit(r.entry())
	if _, err := r.state.Validate("b", token); err == nil || r.get("b").Kind != keyspace.None || r.state.Stats().Holders != 1 {
		t.Fatalf("at its deadline: %+v, %v, %+v", r.get("b"), err, r.state.Stats())
	}
	if r.do(setKey("b", "me", 0)); r.get("b").Token <= token {
		t.Fatal("the new key has the old token")
	}
}

func TestExpiringAKeyCountsAsWork(t *testing.T) {
	r := newKeyRig(t)
	r.limits.Budget = 2 // one for a key, and one for its lock
	r.do(together(setKey("a", "me", time.Second), setKey("b", "me", time.Second), setKey("c", "me", time.Second)))
	r.now = time.Second
	var left []int64
	for range 2 {
		r.commit(r.entry())
		left = append(left, int64(r.state.Stats().Holders))
	}
	if diff := cmp.Diff([]int64{2, 1}, left); diff != "" {
		t.Errorf("keys left after each entry (-want +got):\n%s", diff)
	}
}

func TestNativeCallsCannotReachAKey(t *testing.T) {
	r := newKeyRig(t)
	r.do(setKey("a", "secret", time.Second))
	want, other := r.get("a"), r.claim("b")
	other.ID = "a"
	for _, id := range []string{"a", ""} {
		r.commit(r.entry(other, fsm.Command{Op: fsm.OpRenew, ID: id}, fsm.Command{Op: fsm.OpDisconnect, ID: id}, release(id)))
	}
	if got := r.get("a"); got.Token != want.Token || got.TTL != want.TTL {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestViewsMarkAKeyAndHideItsValue(t *testing.T) {
	const helper = "redisson_unlock_latch:{a}:1"
	r := newKeyRig(t)
	r.do(together(setKey("a", "secret", 0), setKey(helper, "1", 0)))
	page := r.state.Locks([]string{""}, "", 10)
	if len(page.Locks) != 1 || !page.Locks[0].Holders[0].Redis || !page.Locks[0].Holders[0].NoExpiry {
		t.Fatalf("the page is %+v", page)
	}
	if asked := r.state.Locks([]string{"redisson_"}, "", 10); len(asked.Locks) != 1 {
		t.Fatalf("the page of helpers is %+v", asked)
	}
	try := r.claim(helper)
	try.Wait = 0
	r.commit(r.entry(try, r.revocation("a", r.get("a").Token), r.revocation(helper, r.get(helper).Token)))
	wantCode(t, r.out.Results[0].Refusal, api.CodeBusy)

	all, _ := r.state.Events(0)
	events := slices.Collect(all)
	if len(events) != 3 || !events[0].Redis || events[1].Reason != api.ReasonRevoked || events[2].Locks[0] != helper || r.get("a").Kind != keyspace.None {
		t.Fatalf("the events are %+v", events)
	}
	if text, err := json.Marshal([]any{page, events}); err != nil || strings.Contains(string(text), "secret") {
		t.Fatalf("%s, %v", text, err)
	}
}

func TestPagesPassOverManyHelpers(t *testing.T) {
	r := newKeyRig(t)
	commands := []redisCommand{setKey("z", "me", 0)}
	for range 9000 {
		commands = append(commands, setKey("redisson_lock_token:{"+r.id()+"}", "1", 0))
	}
	r.do(together(commands...))
	first := r.state.Locks([]string{""}, "", 10)
	if second := r.state.Locks([]string{""}, first.Next, 10); len(first.Locks) != 0 || len(second.Locks) != 1 || second.Next != "" {
		t.Fatalf("the pages are %+v and %+v", first, second)
	}
}

func TestFreedLockWakesRedissonsWaiters(t *testing.T) {
	want := []keyspace.Message{
		{Channel: "redisson_lock__channel:{a}", Text: "0"},
		{Channel: "redisson_rwlock:{a}", Text: "1"},
		{Channel: "redisson_lock__channel:{a}:first", Text: "0"},
	}
	for name, free := range map[string]func(r *keyRig, held fsm.Command){
		"release": func(r *keyRig, held fsm.Command) { r.commit(r.entry(held, release(held.ID))) },
		"expiry": func(r *keyRig, held fsm.Command) {
			r.commit(r.entry(held))
			r.now += forever
			r.commit(r.entry())
		},
		"the end of a minimum hold": func(r *keyRig, held fsm.Command) {
			held.MinHold = time.Second
			r.commit(r.entry(held, release(held.ID)))
			r.now += time.Second
			r.commit(r.entry())
		},
		"a revoked key": func(r *keyRig, _ fsm.Command) {
			r.do(setKey("db1:a", "me", 0))
			r.commit(r.entry(r.revocation("db1:a", r.get("db1:a").Token)))
		},
	} {
		r := newKeyRig(t)
		r.do(putKey("db1:redisson_lock_queue:{a}", keyspace.List, 0, "first", "second"))
		if free(r, r.claim("db1:a")); !slices.Equal(r.out.Published, want) {
			t.Errorf("after %s: %v", name, r.out.Published)
		}
	}
	r := newKeyRig(t)
	if r.commit(r.entry(release(r.must(r.claim("a"))))); r.out.Published != nil {
		t.Errorf("a cluster that never served Redis published %v", r.out.Published)
	}
	r.do(setKey("b", "me", 0))
	r.state.SkipWakeUps(true)
	if r.commit(r.entry(release(r.must(r.claim("a"))))); r.out.Published != nil {
		t.Errorf("a node with no subscriber published %v", r.out.Published)
	}
}

func TestReservedTokenIsGrantedOnceOrNever(t *testing.T) {
	r := newKeyRig(t)
	var reserved uint64
	reserve := func(d keyspace.Draft) (err error) {
		reserved, err = d.ReserveToken(keyspace.Key{Name: "a"})
		return err
	}
	if r.do(together(reserve, setKey("b", "me", 0), setKey("a", "me", 0))); r.get("a").Token != reserved {
		t.Fatalf("got %+v, want the token %d", r.get("a"), reserved)
	}
	if r.do(together(reserve, setKey("a", "you", 0), setKey("a", "me", 0))); r.get("a").Token <= reserved {
		t.Fatalf("two values got the token %d", reserved)
	}
	if r.do(reserve, r.claim("c")); r.out.Results[0].Token <= reserved {
		t.Fatalf("a claim got the reserved token %d", reserved)
	}
}

// A correct leader never commits these entries.
func TestStaleDraftHasNoEffect(t *testing.T) {
	for name, meanwhile := range map[string]func(r *keyRig, e *fsm.Entry){
		"a claim took a lock": func(r *keyRig, _ *fsm.Entry) { r.must(r.claim("b")) },
		"a claim waits":       func(r *keyRig, _ *fsm.Entry) { r.must(r.claim("b", "a")) }, // and takes no token
		"a key was revoked":   func(r *keyRig, _ *fsm.Entry) { r.must(r.revocation("a", r.get("a").Token)) },
		"another draft":       func(r *keyRig, _ *fsm.Entry) { r.do(expireKey("a", time.Hour)) },
		"another time":        func(_ *keyRig, e *fsm.Entry) { e.Time++ },
	} {
		r := newKeyRig(t)
		r.do(setKey("a", "me", 0))
		e := r.entry(r.claim("d"))
		if err := r.draft(r.state.Draft(e), together(setKey("c", "me", 0), expireKey("a", 1), setKey("b", "me", 0))); err != nil {
			t.Fatal(err)
		}
		meanwhile(r, e)
		if r.commit(e); !r.out.DraftRefused || r.get("c").Kind != keyspace.None || r.out.Results[0].Token == 0 {
			t.Errorf("%s: %+v, and c is %+v", name, r.out, r.get("c"))
		}
	}
}

func TestKeysWaitForFormat2(t *testing.T) {
	r := &keyRig{rig: newRigOfFormat(t, 1)}
	if err := r.draft(r.state.Draft(r.entry()), setKey("a", "me", 0)); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Fatal(err)
	}
}

func TestEditLogsOnlyTheChange(t *testing.T) {
	r := newKeyRig(t)
	items := r.names(5000)
	r.do(putKey("l", keyspace.List, 0, items...))
	items = slices.Insert(slices.Clone(items), 2000, "new")
	r.do(putKey("l", keyspace.List, 0, items...))
	if size := len(r.log[1]); size > 100 || !slices.Equal(r.get("l").Items, items) {
		t.Fatalf("the entry has %d bytes, and the list %d items", size, len(r.get("l").Items))
	}
}
