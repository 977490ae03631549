package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
)

func newRenewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "renew [flags] ID",
		Short: "Extend the lease of an acquired lock, or change its TTL or value",
		Long: `Renew starts a claim's lease again. It exits with 76 if the claim has ended, and 75
if it is still waiting.

--ttl and --value also change the claim, for later renewals too. The token stays
the same. A shorter TTL takes effect only after the present lease has passed.`,
		Example: `  picket renew "$PICKET_ID" || exit
  picket renew --ttl 2h "$PICKET_ID"
  picket renew --value 10.0.0.7:8080 "$PICKET_ID"`,
		Args:              needArgs("ID"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var ttl time.Duration
	durationVar(cmd.Flags(), &ttl, "ttl", 0, "the claim's TTL from now on (default: unchanged)")
	value := cmd.Flags().String("value", "", "`text` that replaces the published value; empty clears it")
	conn := addConnectionFlags(cmd)
	cmd.RunE = conn.with(func(ctx context.Context, cmd *cobra.Command, cl *client.Client, args []string) error {
		id, err := parseID(args[0])
		if err != nil {
			return err
		}
		var changes []client.Option
		if cmd.Flags().Changed("ttl") {
			changes = append(changes, client.TTL(ttl))
		}
		if cmd.Flags().Changed("value") {
			changes = append(changes, client.Value(*value))
		}
		var renewal api.Renewal
		if changes == nil {
			renewal, err = cl.Renew(ctx, id)
		} else {
			renewal, err = cl.Update(ctx, id, changes...)
		}
		if err != nil {
			return inFlagTerms(err)
		}
		return conn.answer(cmd, renewal, "renewed: token %d holds for %s%s", renewal.Token, showMs(renewal.LeaseMs), showMaxHold(renewal.MaxHoldLeftMs))
	})
	return cmd
}
