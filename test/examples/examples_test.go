package examples

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// long is a TTL or a wait, in seconds, that outlasts any test.
const long = 600

// together runs subtests at once. They mostly wait, so t.Parallel's limit of
// one for each core would only make them slow.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

func TestExamples(t *testing.T) {
	t.Parallel()
	keysFile := filepath.Join(t.TempDir(), "keys")
	key, err := keys.Add(keysFile, keys.Key{Name: "examples", Role: keys.Admin})
	if err != nil {
		t.Fatal(err)
	}
	secure := testcluster.Start(t, testcluster.Config{Nodes: 1, TLS: true, KeysFile: keysFile, Key: key})
	node := secure.Nodes[0]
	stray := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]

	tests := map[string]func(*testing.T){}
	for name, prepare := range languages {
		tests[name] = func(t *testing.T) {
			l := prepare(t)
			together(t, map[string]func(*testing.T){
				"LossOfTheLeader":    l.lossOfTheLeader,
				"LostReply":          func(t *testing.T) { l.lostReply(t, node) },
				"LateReply":          func(t *testing.T) { l.lateReply(t, node) },
				"CutOff":             func(t *testing.T) { l.cutOff(t, node) },
				"BareHost":           func(t *testing.T) { l.bareHost(t, node, key) },
				"StrayEndpoint":      func(t *testing.T) { l.strayEndpoint(t, node, stray) },
				"BusyDeniedOrBroken": func(t *testing.T) { l.busyDeniedOrBroken(t, secure, key) },
			})
		}
	}
	together(t, tests)
}

// lossOfTheLeader freezes the leader, which is harder on a client than its
// death: the port still accepts connections. Both programs talk to it first.
func (l language) lossOfTheLeader(t *testing.T) {
	cluster := testcluster.Start(t, testcluster.Config{})
	leader := cluster.Leader()
	others := cluster.Others(leader)
	s := settings{lock: "job", ttl: 12, wait: long, endpoints: []string{leader.Listen, others[0].Listen, others[1].URL + "/"}}
	holder := l.start(t, s)
	first := holder.token()
	waiter := l.start(t, s)
	awaitLock(t, others[0], s.lock, "a waiter", func(view api.LockView) bool { return view.WaiterCount == 1 })

	leader.Pause()
	cluster.Leader()
	// Only a renewal makes a lease longer than it was.
	shortest := int64(time.Hour / time.Millisecond)
	awaitLock(t, others[0], s.lock, "a renewal through the new leader", func(view api.LockView) bool {
		if len(view.Holders) != 1 || view.Holders[0].Token != first {
			t.Fatalf("the holder lost its lock: %+v", view)
		}
		shortest = min(shortest, view.Holders[0].LeaseMs)
		return view.Holders[0].LeaseMs > shortest
	})
	leader.Kill()

	holder.finish()
	if second := waiter.token(); second <= first {
		t.Errorf("the waiter's token is %d, after %d", second, first)
	}
	waiter.finish()
	wantHistory(t, others[0], s.lock, "granted, queued, ended released, granted, ended released")
}

// lostReply has one node grant the lock and lose every reply. With a new id on
// the next node, the program would find its own claim in the way.
func (l language) lostReply(t *testing.T, node *testcluster.Node) {
	var dropped atomic.Int32
	lossy := newProxy(t, node, tampering{reply: func(string, []byte) []byte { dropped.Add(1); return nil }})
	sound := newProxy(t, node, tampering{reply: func(_ string, reply []byte) []byte { return reply }})
	lock := l.name + "/lost reply"
	holder := l.start(t, settings{lock: lock, ttl: long, endpoints: []string{lossy.URL, sound.URL}})
	holder.token()
	holder.finish()
	if dropped.Load() == 0 {
		t.Error("no reply was dropped")
	}
	wantHistory(t, node, lock, "granted, ended released")
}

// lateReply delivers a grant only after it has expired. A program that counted
// its lease from the reply would start to work on it.
func (l language) lateReply(t *testing.T, node *testcluster.Node) {
	lock, expired := l.name+"/late reply", make(chan struct{})
	slow := newProxy(t, node, tampering{reply: func(_ string, reply []byte) []byte {
		select {
		case <-expired:
		case <-t.Context().Done():
		}
		return reply
	}})
	holder := l.start(t, settings{lock: lock, ttl: 2, wait: long, endpoints: []string{slow.URL}})
	var first uint64
	testcluster.Eventually(t, "the first grant to expire", func(ctx context.Context) error {
		page, err := node.Events(ctx, lock, 0)
		if err != nil || len(page.Events) < 2 {
			return errors.Join(err, errors.New("it has not"))
		}
		first = page.Events[0].Token
		return nil
	})
	close(expired)
	if token := holder.token(); token <= first {
		t.Errorf("the program works with token %d, but %d had expired", token, first)
	}
}

// cutOff gives the program a lease of 2 s and then silence. The node's own lease
// is far longer, so only the program's clock can tell it to stop.
func (l language) cutOff(t *testing.T, node *testcluster.Node) {
	lock := l.name + "/cut off"
	link := newProxy(t, node, tampering{request: replace(t, "ttl_ms", "600000"), reply: replace(t, "lease_ms", "2000")})
	holder := l.start(t, settings{lock: lock, ttl: 2, wait: long, endpoints: []string{link.URL}})
	holder.token()
	link.silent.Store(true)
	holder.exits(76, "lost "+lock)
}

func (l language) busyDeniedOrBroken(t *testing.T, cluster *testcluster.Cluster, key string) {
	node := cluster.Nodes[0]
	// A name stays text in the request, and cannot pass for a field of the reply.
	lock := l.name + `/订单 🔒 \n $(false) * ","token":1,"lease_ms":1`
	s := settings{lock: lock, ttl: long, endpoints: []string{node.Listen}, key: key + "\r", caFile: cluster.CAFile}
	holder := l.start(t, s)
	token := holder.token()

	stranger, unheard := s, s
	stranger.key = "not-a-key"
	unheard.endpoints, unheard.caFile, unheard.ttl = []string{testcluster.Address(t)}, "", 1
	busy, denied, broken := l.start(t, s), l.start(t, stranger), l.start(t, unheard)
	busy.exits(75, "is held by")
	denied.exits(77, "")
	broken.exits(69, "no quorum within reach")

	if err := node.Revoke(t.Context(), api.RevokeRequest{Lock: lock, Token: token}); err != nil {
		t.Fatalf("revoke the token that the program printed: %v", err)
	}
	// The work ends before any renewal, so only the release can tell of the loss.
	holder.input.Close()
	holder.exits(76, "revoked")
}
