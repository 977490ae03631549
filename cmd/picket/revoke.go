package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
)

func newRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME TOKEN",
		Short: "Take a lock from its holder",
		Long: `Revoke ends every claim with the token, at once. "picket show NAME" tells the
token; naming it keeps you from revoking a holder who came since you looked.

The holder learns of it at its next renewal, and until then may act beside the
next one. Revoking a Redis key deletes it. A cluster with API keys needs an
admin key for this.`,
		Example: `  picket revoke deploy 1798215600000042 --reason "runner 7 hangs"`,
		Args:    needArgs("NAME", "TOKEN"),
	}
	reason := cmd.Flags().String("reason", "", "`text` for the history")
	conn := addConnectionFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNameAndToken
	cmd.RunE = conn.with(func(ctx context.Context, cmd *cobra.Command, cl *client.Client, args []string) error {
		token, err := parseToken(args[1])
		if err != nil {
			return err
		}
		if err := cl.Revoke(ctx, args[0], token, *reason); err != nil {
			return inFlagTerms(err)
		}
		return conn.answer(cmd, api.Revoked{Revoked: true}, "revoked: token %d no longer holds %s", token, args[0])
	})
	return cmd
}
