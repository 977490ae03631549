package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/supervise"
)

func newAcquireCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "acquire --ttl TIME [flags] NAME...",
		Short: "Take a lock and leave it held",
		Long: `Acquire waits for the named locks, prints PICKET_ID=... and PICKET_TOKEN=..., and
exits. Nothing renews the claim: it ends after --ttl, unless "renew" or
"run --attach" extends it or "release" ends it.

Do not write eval "$(picket acquire ...)": eval succeeds when acquire fails.`,
		Example: `  claim=$(picket acquire --ttl 10m -w 5m deploy) || exit
  eval "$claim"
  picket run --attach "$PICKET_ID" -- ./deploy.sh
  picket release "$PICKET_ID"`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("NAME is missing")
			}
			return nil
		},
	}
	claim := addClaimFlags(cmd, 0, "the lease: how long the lock is held unless renewed (required)")
	id := cmd.Flags().String("id", "", "the claim's `id`, 16 to 64 random characters: a repeat with it gets the same grant")
	_ = cmd.MarkFlagRequired("ttl") // fails only for an unknown flag
	conn := addConnectionFlags(cmd)
	cmd.ValidArgsFunction = conn.completeNames
	cmd.RunE = conn.with(func(ctx context.Context, cmd *cobra.Command, cl *client.Client, names []string) error {
		options, err := claim.options(cmd, names)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("id") {
			options = append(options, client.ID(trimPasted(*id)))
		}
		var grant api.Grant
		err = cancelOnSignal(ctx, supervise.Notify(), func(ctx context.Context) (err error) {
			// A repeat with --id may be for the enclosing run's own claim, which is no deadlock.
			if *id == "" || trimPasted(*id) != os.Getenv("PICKET_ID") {
				if err := claim.refuseSelfDeadlock(ctx, cmd, cl, names); err != nil {
					return err
				}
			}
			grant, err = cl.Acquire(ctx, names[0], options...)
			return err
		})
		if err == nil {
			err = printGrant(cmd, conn.json, grant)
		}
		if err != nil && grant.ID != "" && *id == "" {
			_ = cl.Release(ctx, grant.ID) // nobody else knows the id; if this fails, the lease expires
		}
		return claim.applyConflictCode(cmd, err)
	})
	return cmd
}

func printGrant(cmd *cobra.Command, asJSON bool, grant api.Grant) error {
	// A closed pipe must be an error, not the end of this process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if asJSON {
		return printJSON(cmd.OutOrStdout(), grant)
	}
	// A shell will evaluate this output, so check the id instead of trusting the node.
	if (&api.Call{Release: &api.IDRequest{ID: grant.ID}}).Check() != nil {
		return fmt.Errorf("the cluster answered with a malformed id, %q", grant.ID)
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "PICKET_ID=%s\nPICKET_TOKEN=%d\n", grant.ID, grant.Token)
	return err
}
