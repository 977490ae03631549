package isolation

import (
	"fmt"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/must"
)

// A client puts a waiter in one batch with whatever else is ready, and the batch
// keeps its memory for as long as the waiter waits.
func TestWaitingBatchesLeaveMemoryForRenewals(t *testing.T) {
	t.Parallel()
	c := start(t, setup{nodes: 1, env: []string{"GOMEMLIMIT=256MiB"}}) // which is room for about 13 full batches
	flood := c.flood(c.Nodes[0])
	own := must.Get(flood.Acquire(t.Context(), longClaim("own")))
	waiter := longClaim("held")
	waiter.WaitMs = hourMs
	refusedWaits := 0
	for round := range 16 {
		mixed := calls(api.MaxBatchCalls, func(i int) api.Call { return api.Call{Release: &api.IDRequest{ID: fmt.Sprintf("unknown-%016d", i)}} })
		mixed[0] = api.Call{Acquire: &waiter}
		next := batch(t, flood, mixed)
		for releases := 1; releases < len(mixed); {
			switch a := next(); {
			case a.Index == 0 && strings.Contains(a.Error.Message, "waiting requests"):
				refusedWaits++
			case a.Error.Code == api.CodeEnded:
				releases++
			default:
				t.Fatalf("batch %d, call %d: %v", round, a.Index, a.Error)
			}
		}
	}
	if refusedWaits == 0 {
		t.Error("no wait was refused, so nothing bounds their memory")
	}
	next := batch(t, flood, calls(api.MaxBatchCalls, func(int) api.Call { return api.Call{Renew: &api.IDRequest{ID: own.ID}} }))
	for range api.MaxBatchCalls {
		if err := next().Error; err != nil {
			t.Fatalf("a renewal: %v", err)
		}
	}
}
