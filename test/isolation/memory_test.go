package isolation

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func largeValue(i int) api.Call {
	claim := longClaim(fmt.Sprintf("large/%06d", i))
	claim.Value = strings.Repeat("v", api.MaxValueBytes)
	return api.Call{Acquire: &claim}
}

// openUnread sends a GET, and reads no more of a success than its headers.
func openUnread(ctx context.Context, caller *testcluster.Caller, path string) (status int, refusal string) {
	reply := must.Get(caller.HTTP.Do(must.Get(caller.Request(ctx, http.MethodGet, path, nil)))) //nolint:bodyclose // ctx closes it
	if reply.StatusCode != http.StatusOK {
		refusal = string(must.Get(io.ReadAll(reply.Body)))
	}
	return reply.StatusCode, refusal
}

func TestUnreadRepliesAreBoundedInBytes(t *testing.T) {
	t.Parallel()
	c := start(t, setup{env: []string{"GOMEMLIMIT=256MiB"}}) // which leaves 8 MiB for replies
	next := batch(t, c.flood(c.Leader()), calls(100, largeValue))
	for range 100 {
		if err := next().Error; err != nil {
			t.Fatal(err)
		}
	}
	for _, n := range []*testcluster.Node{c.Leader(), c.Follower()} {
		ctx, hangUp := context.WithCancel(t.Context())
		flood := c.overHTTP2(n)
		for unread := 0; ; unread++ {
			status, refusal := openUnread(ctx, flood, "/v1/locks?limit=1000")
			if status == http.StatusTooManyRequests && strings.Contains(refusal, "unread replies") {
				break
			}
			if status != http.StatusOK || unread > 20 {
				t.Fatalf("%s, with %d pages of 400 KiB unread: %d %s", n.Name, unread, status, refusal)
			}
		}
		c.wantQuietServed(n)
		hangUp()
		testcluster.Eventually(t, "the memory to be free again", func(ctx context.Context) error {
			_, err := c.flood(n).Locks(ctx, "")
			return err
		})
	}
}

func TestStalledLargeBodiesTakeOnlyTheirKeysShare(t *testing.T) {
	t.Parallel()
	c := start(t, setup{nodes: 1, env: []string{"GOMEMLIMIT=256MiB"}})
	n := c.Nodes[0]
	large := func(ctx context.Context, caller *testcluster.Caller) (int, []byte, error) {
		return caller.Raw(ctx, http.MethodPost, "/v1/renew", fmt.Appendf(nil, `{"id":%q}%*s`, c.held.ID, 100<<10, ""))
	}
	stalled := c.post("/v1/batch", strings.Repeat(" ", 100<<10))[:20<<10]
	testcluster.Eventually(t, "the flooding key to be refused", func(ctx context.Context) error {
		for range 20 {
			c.send(n, stalled)
		}
		if status, text, err := large(ctx, c.flood(n)); status != http.StatusTooManyRequests {
			return fmt.Errorf("it got %d %s, %w", status, text, err)
		}
		return nil
	})
	if status, text, err := large(t.Context(), n.Caller); status != http.StatusOK {
		t.Fatalf("the quiet key's large body got %d %s, %v", status, text, err)
	}
}

func TestStateFitsTheMemoryLimit(t *testing.T) {
	t.Parallel()
	c := start(t, setup{nodes: 1, env: []string{"GOMEMLIMIT=1GiB"}, flags: []string{"--max-state-bytes", "200KiB"}})
	n := c.Nodes[0]
	n.WaitLog("fitted the default limits")
	var err error
	for i := 0; err == nil && i < 50; i++ {
		_, err = c.flood(n).Acquire(t.Context(), *largeValue(i).Acquire)
	}
	wantOverloaded(t, err, "", "--max-state-bytes")
	must.Get(n.Acquire(t.Context(), *largeValue(99).Acquire))
	c.wantQuietServed(n)
}
