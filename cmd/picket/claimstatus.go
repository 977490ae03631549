package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
)

func newClaimCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "claim ID",
		Short: "Show a claim's queue position, or its remaining lease",
		Long: `Claim says whether a claim is waiting, with its position in the queue, or holding,
with its token and remaining lease. It renews nothing. It exits with 76 if the
claim has ended.`,
		Example: `  picket claim "$PICKET_ID"
  picket claim "$id" --json | jq .position`,
		Args:              needArgs("ID"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	conn := addConnectionFlags(cmd)
	cmd.RunE = conn.with(func(ctx context.Context, cmd *cobra.Command, cl *client.Client, args []string) error {
		id, err := parseID(args[0])
		if err != nil {
			return err
		}
		view, err := cl.Claim(ctx, id)
		if err != nil {
			return err
		}
		if view.State == api.ClaimWaiting {
			return conn.answer(cmd, view, "waiting: number %d in the queue for %s", view.Position, view.Lock)
		}
		return conn.answer(cmd, view, "holding: token %d holds %s for %s%s",
			view.Token, strings.Join(view.Locks, ", "), showMs(view.LeaseMs), showMaxHold(view.MaxHoldLeftMs))
	})
	return cmd
}

func showMaxHold(leftMs *int64) string {
	if leftMs == nil {
		return ""
	}
	return "; its maximum hold ends in " + showMs(*leftMs)
}
