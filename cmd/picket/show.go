package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
)

func newShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show NAME",
		Short: "Say who holds a lock and who waits for it",
		Long: `Show lists a lock's holders, and then its waiters in the order of service.
LEFT is what remains of a holder's lease or minimum hold, or of a waiter's wait.
A holder that has re-entered the lock is one row, with a count: holds x2.

With --at it says who held the lock, and who waited, at a past time. If the history
cannot say for sure, it prints what it knows, says why, and exits with 1.

` + timeHelp,
		Example: `  picket show deploy
  picket show deploy --at 02:10
  picket show deploy --at "2026-12-29 02:10 UTC" --audit-log audit.jsonl
  address=$(picket show --value scheduler)`,
		Args: needArgs("NAME"),
	}
	values := cmd.Flags().Bool("value", false, "print only what the holders publish, a line each; fail if none does")
	cmd.Flags().String("at", "", "show the lock as it was at this `TIME`")
	auditLog := addAuditLogFlag(cmd)
	conn := addConnectionFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("value", "at") // the history has no values
	cmd.MarkFlagsMutuallyExclusive("value", "json")
	cmd.ValidArgsFunction = conn.completeName
	showNow := conn.with(func(ctx context.Context, cmd *cobra.Command, cl *client.Client, args []string) error {
		view, err := cl.Inspect(ctx, args[0])
		switch {
		case err != nil:
			return inFlagTerms(err)
		case conn.json:
			return printJSON(cmd.OutOrStdout(), view)
		case *values:
			return printValues(cmd.OutOrStdout(), view)
		}
		return printLock(cmd.OutOrStdout(), view)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch flags := cmd.Flags(); {
		case flags.Changed("at"):
			return showAt(cmd, conn, args[0], *auditLog)
		case flags.Changed(auditLogFlag):
			return usagef("--audit-log needs --at: a file cannot show the present")
		}
		return showNow(cmd, args)
	}
	return cmd
}

func printLock(w io.Writer, view api.LockView) error {
	if view.HolderCount+view.WaiterCount == 0 {
		return printLine(w, "%s is free", view.Name)
	}
	t := newTable("STATE", "MODE", "TOKEN", "SINCE", "LEFT", "KEY", "LABEL", "VALUE")
	grants, holders := grantsOf(view)
	for _, h := range grants {
		state := "holds"
		if h.Ended {
			state = "min-hold"
		} else if h.entries > 1 {
			state = fmt.Sprintf("holds x%d", h.entries)
		}
		left := showMs(h.LeaseMs)
		if h.NoExpiry {
			left = "no expiry"
		}
		t.add(state, showMode(h.Mode, h.Limit, h.Permits), showToken(h.Token), showTime(h.Since), left, h.Key, showLabel(h.Label, h.Owner), h.Value)
	}
	for i, waiter := range view.Waiters {
		state := fmt.Sprintf("waits #%d", i+1)
		if waiter.Priority != 0 {
			state += fmt.Sprintf(" (priority %d)", waiter.Priority)
		}
		t.add(state, showMode(waiter.Mode, waiter.Limit, waiter.Permits), "", showTime(waiter.Since), showMs(waiter.WaitMs), waiter.Key, showLabel(waiter.Label, waiter.Owner), "")
	}
	t.omitIfEmpty("KEY")
	waiters := view.WaiterCount - len(view.Waiters)
	if err := t.print(w); err != nil || holders <= 0 && waiters <= 0 {
		return err
	}
	return printLine(w, "not shown: %d more holders, %d more waiters", holders, max(waiters, 0))
}

func printValues(w io.Writer, view api.LockView) error {
	none := fmt.Errorf("no holder of %s publishes a value", view.Name)
	for _, h := range view.Holders {
		if h.Value == "" {
			continue
		}
		if err := printLine(w, "%s", h.Value); err != nil {
			return err
		}
		none = nil
	}
	return none
}

func showMode(mode api.Mode, limit, permits int64) string {
	switch {
	case permits > 1:
		return fmt.Sprintf("%s/%d (%d permits)", mode, limit, permits)
	case limit > 0:
		return fmt.Sprintf("%s/%d", mode, limit)
	}
	return string(mode)
}

func showLabel(label, owner string) string {
	if owner != "" {
		return fmt.Sprintf("%s (owner %s)", label, owner)
	}
	return label
}
