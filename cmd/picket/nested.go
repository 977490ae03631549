package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/supervise"
)

// enclosingVariable lists every "picket run" that this process runs under, each
// as TOKEN:SESSION, where SESSION is the run's Unix session id.
const enclosingVariable = "PICKET_ENCLOSING_RUNS"

// withEnclosingRun returns the variable's value for a command that runs under token.
func withEnclosingRun(token uint64) string {
	return strings.TrimSpace(fmt.Sprintf("%s %d:%d", os.Getenv(enclosingVariable), token, supervise.SessionID()))
}

// enclosingRuns returns the Unix session of each enclosing run, by token.
func enclosingRuns() map[uint64]int {
	runs := map[uint64]int{}
	for field := range strings.FieldsSeq(os.Getenv(enclosingVariable)) {
		var token uint64
		var session int
		if _, err := fmt.Sscanf(field, "%d:%d", &token, &session); err == nil {
			runs[token] = session
		}
	}
	return runs
}

// refuseSelfDeadlock fails if the claim would wait for an enclosing run, which in
// turn waits for this process. The variable can outlive its run, as in a daemon,
// so only tokens that hold the lock now count.
func (f *claimFlags) refuseSelfDeadlock(ctx context.Context, cmd *cobra.Command, cl *client.Client, names []string) error {
	runs := enclosingRuns()
	if len(runs) == 0 || f.nonblock || f.set.Changed("wait") && f.wait == 0 {
		return nil
	}
	for _, name := range names {
		view, err := cl.Inspect(ctx, name)
		if err != nil {
			return err
		}
		enclosing := slices.DeleteFunc(view.Holders, func(h api.Holder) bool {
			_, ours := runs[h.Token]
			return !ours || h.Ended
		})
		if len(enclosing) == 0 || !f.blockedBy(enclosing, view.Waiters) {
			continue
		}
		held := fmt.Sprintf("%s is held by the picket run that started this command (token %d)", name, enclosing[0].Token)
		if runs[enclosing[0].Token] != supervise.SessionID() {
			// A daemon, such as a job's successor, is not waited for.
			_ = printLine(cmd.ErrOrStderr(), "picket: %s; waiting until that run ends", held)
			continue
		}
		refusal := &api.Error{Code: api.CodeDeadlock, Lock: name, Message: held + ", so waiting for it would never end"}
		if f.set.Changed("wait") {
			return codedError{refusal, int(f.busyCode)} // the code with which the wait would have ended
		}
		return refusal
	}
	return nil
}

// blockedBy reports whether the claim cannot be granted while these holders stay.
func (f *claimFlags) blockedBy(holders []api.Holder, waiters []api.Waiter) bool {
	if !f.shared && f.limit == 0 {
		return true
	}
	needed, limits := int64(f.permits), []int64{int64(f.limit)}
	for _, h := range holders {
		if h.Mode == api.Exclusive {
			return true
		}
		needed, limits = needed+max(h.Permits, 1), append(limits, h.Limit)
	}
	// A reader queues behind a waiting writer, and the writer waits for the holders.
	return slices.ContainsFunc(limits, func(limit int64) bool { return limit > 0 && needed > limit }) ||
		slices.ContainsFunc(waiters, func(w api.Waiter) bool { return w.Mode == api.Exclusive && w.Priority >= int64(f.priority) })
}
