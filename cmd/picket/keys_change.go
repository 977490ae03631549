package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/internal/keys"
)

func quotaFlags(cmd *cobra.Command, q *keys.Quotas) {
	flags := cmd.Flags()
	flags.IntVar(&q.MaxClaims, "max-claims", 0, "the most claims that the key may have, holding or waiting; 0 for no quota")
	flags.IntVar(&q.MaxWaits, "max-waits", 0, "the most waiting calls and event streams that it may have open; 0 for no quota")
	flags.Float64Var(&q.Rate, "rate", 0, "the most `calls` a second, not counting renewals and releases; 0 for no quota")
}

func describeQuotas(q keys.Quotas) string {
	var parts []string
	if q.MaxClaims > 0 {
		parts = append(parts, fmt.Sprintf("max-claims=%d", q.MaxClaims))
	}
	if q.MaxWaits > 0 {
		parts = append(parts, fmt.Sprintf("max-waits=%d", q.MaxWaits))
	}
	if q.Rate > 0 {
		parts = append(parts, fmt.Sprintf("rate=%.10g", q.Rate))
	}
	return cmp.Or(strings.Join(parts, " "), "none")
}

func newKeysQuotaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "quota NAME [--max-claims N] [--max-waits N] [--rate CALLS]",
		Short:   "Change a key's quotas",
		Long:    "Change the quotas that you name, and keep the key's secret and its other quotas.\nA lower quota ends no claim: it refuses new ones.",
		Example: "  picket keys quota batch --rate 200 --keys-file keys.json",
		Args:    needArgs("NAME"),
	}
	var given keys.Quotas
	path := keysFileFlag(cmd)
	quotaFlags(cmd, &given)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		changed := cmd.Flags().Changed
		if !changed("max-claims") && !changed("max-waits") && !changed("rate") {
			return usagef("give --max-claims, --max-waits or --rate; picket keys list shows the present quotas")
		}
		if err := given.Check(); err != nil {
			return asUsage(err)
		}
		return keys.ChangeQuotas(*path, args[0], func(q *keys.Quotas) {
			if changed("max-claims") {
				q.MaxClaims = given.MaxClaims
			}
			if changed("max-waits") {
				q.MaxWaits = given.MaxWaits
			}
			if changed("rate") {
				q.Rate = given.Rate
			}
		})
	}
	return cmd
}

type rotatedKey struct {
	Name   string `json:"name"`
	Secret string `json:"secret"`
}

func newKeysRotateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate NAME",
		Short: "Give a key a second secret, and print it, once",
		Long: `Give a key a second secret, and print it. Both work, and the key keeps its claims.
Copy the file to every node, move the callers to the new secret, and then run
picket keys retire.`,
		Args: needArgs("NAME"),
	}
	path := keysFileFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		secret, err := keys.Rotate(*path, args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), rotatedKey{args[0], secret})
		}
		return printLine(cmd.OutOrStdout(), "%s", secret)
	}
	return cmd
}

func newKeysRetireCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retire NAME",
		Short: "Drop a key's old secret, after a rotation",
		Long:  "Drop the secret that a key had before picket keys rotate. The key keeps its claims.",
		Args:  needArgs("NAME"),
	}
	path := keysFileFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error { return keys.Retire(*path, args[0]) }
	return cmd
}
