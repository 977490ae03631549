package main

import (
	"context"
	"iter"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
)

func newLocksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "locks",
		Short: "List the locks that are held or waited for",
		Long:  `Locks lists them in name order, each with its first holder. "picket show" has the rest.`,
		Example: `  picket locks --prefix deploy/
  picket locks --json | jq -r '.locks[] | select(.waiter_count > 0).name'`,
		Args:              needArgs(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	prefix := cmd.Flags().String("prefix", "", "only the locks whose names begin with `text`")
	conn := addConnectionFlags(cmd)
	cmd.RunE = conn.with(func(ctx context.Context, cmd *cobra.Command, cl *client.Client, _ []string) error {
		locks, err := collect(cl.Locks(ctx, *prefix))
		if err != nil {
			return err
		}
		if conn.json {
			return printJSON(cmd.OutOrStdout(), api.LockPage{Locks: locks})
		}
		t := newTable("NAME", "MODE", "HOLDERS", "WAITERS", "TOKEN", "SINCE", "KEY", "LABEL")
		for _, lock := range locks {
			var mode, token, since, key, label string
			grants, omitted := grantsOf(lock)
			if len(grants) > 0 {
				h := grants[0]
				mode, token, since, label = showMode(h.Mode, h.Limit, h.Permits), showToken(h.Token), showTime(h.Since), h.Label
				key = h.Key
				if h.Ended {
					mode = "min-hold"
				}
			}
			t.add(lock.Name, mode, strconv.Itoa(len(grants)+omitted), strconv.Itoa(lock.WaiterCount), token, since, key, label)
		}
		t.omitIfEmpty("KEY")
		return t.print(cmd.OutOrStdout())
	})
	return cmd
}

// collect reads a whole list. An empty one is [] in JSON, never null.
func collect[T any](items iter.Seq2[T, error]) ([]T, error) {
	all := []T{}
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}
