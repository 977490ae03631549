package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "picket",
		Short: "A lock service with leases and fencing tokens",
		Example: `  picket dev &
  picket run deploy -- ./deploy.sh
  picket show deploy`,
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
		PersistentPreRunE:          checkFlags,
	}
	addGroup(root, "Take locks:", []*cobra.Command{
		newRunCommand(),
		newAcquireCommand(),
		newRenewCommand(),
		newReleaseCommand(),
		newValidateCommand(),
		newRevokeCommand(),
	})
	addGroup(root, "Inspect:", []*cobra.Command{
		newTopCommand(),
		newLocksCommand(),
		newShowCommand(),
		newClaimCommand(),
		newSessionsCommand(),
		newEventsCommand(),
	})
	addGroup(root, "Run a cluster:", []*cobra.Command{
		newDevCommand(),
		newServeCommand(),

		newStatusCommand(),
		newMemberCommand(),
		newKeysCommand(),
	})
	addGroup(root, "Tools:", []*cobra.Command{
		newFenceCommand(),

		newBenchCommand(),

		newVersionCommand(),
	})
	root.SetHelpCommandGroupID("Tools:")
	root.SetCompletionCommandGroupID("Tools:")
	root.InitDefaultCompletionCmd() // now, so that a mistyped shell is a usage error
	root.SetFlagErrorFunc(flagError)
	useDecimalFlags(root)
	markUsageErrors(root)
	return root
}

// flagError makes a bad flag a usage error. It may have been meant as a lock's name.
func flagError(cmd *cobra.Command, err error) error {
	if strings.Contains(cmd.Use, " NAME") && errors.As(err, new(*pflag.NotExistError)) {
		return usagef("%w; if that is a name, put -- before it", err)
	}
	return usageError{err}
}

func addGroup(root *cobra.Command, title string, commands []*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// checkFlags runs before every command. Cobra would check required flags and
// flag groups by itself, but not report them as usage errors.
func checkFlags(cmd *cobra.Command, _ []string) error {
	if err := applyEnv(cmd.Flags()); err != nil {
		return usageError{err}
	}
	if err := cmd.ValidateRequiredFlags(); err != nil {
		return usageError{err}
	}
	return asUsage(cmd.ValidateFlagGroups())
}

// markUsageErrors makes wrong arguments a usage error, in cmd and below it.
// Left alone, cobra answers a mistyped subcommand with help and exit code 0.
func markUsageErrors(cmd *cobra.Command) {
	if !cmd.Runnable() {
		cmd.Args, cmd.RunE = cobra.ArbitraryArgs, needSubcommand
	}
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error { return asUsage(check(cmd, args)) }
	}
	for _, sub := range cmd.Commands() {
		markUsageErrors(sub)
	}
}

func needSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		cmd.PrintErr(cmd.UsageString())
		return exitStatus(exitUsage)
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("unknown command %q: did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return usagef("unknown command %q", args[0])
}
