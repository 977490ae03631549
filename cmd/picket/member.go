package main

import (
	"context"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
)

func newMemberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "member",
		Short: "List, add and remove nodes, and move the leader",
		Long: `List, add and remove the cluster's nodes, and move the leader. Each command prints
the members as they are afterwards. A change needs an admin key, and one that
would lose the quorum is refused, with exit code 1.`,
		Example: `  picket member list
  picket member lead n2
  picket member remove n5`,
	}
	conn := addConnectionFlags(cmd)
	for _, sub := range []*cobra.Command{{
		Use:   "list",
		Short: "List the members, as the leader sees them",
		Args:  needArgs(),
		RunE: conn.withMembers(func(ctx context.Context, cl *client.Client, _ []string) (api.Cluster, error) {
			return cl.Members(ctx)
		}),
	}, {
		Use:   "add NAME HOST:PORT",
		Short: "Add a running node",
		Long: `Add a running node, which votes once it has caught up. An empty node whose --peers
names a member joins by itself; this command brings back one that was removed.`,
		Args: needArgs("NAME", "HOST:PORT"),
		RunE: conn.withMembers(func(ctx context.Context, cl *client.Client, args []string) (api.Cluster, error) {
			return cl.AddMember(ctx, trimPasted(args[0]), trimPasted(args[1]))
		}),
	}, {
		Use:   "remove NAME",
		Short: "Remove a node, running or not",
		Long:  "Remove a node, running or not. If it leads, it hands over first. Stop it afterwards.",
		Args:  needArgs("NAME"),
		RunE: conn.withMembers(func(ctx context.Context, cl *client.Client, args []string) (api.Cluster, error) {
			return cl.RemoveMember(ctx, trimPasted(args[0]))
		}),
		ValidArgsFunction: conn.completeMember,
	}, {
		Use:   "lead [NAME]",
		Short: "Move leadership to a node, or to any other",
		Args:  cobra.MaximumNArgs(1),
		RunE: conn.withMembers(func(ctx context.Context, cl *client.Client, args []string) (api.Cluster, error) {
			if len(args) == 0 {
				return cl.MoveLeader(ctx, "")
			}
			if name := trimPasted(args[0]); name != "" {
				return cl.MoveLeader(ctx, name)
			}
			return api.Cluster{}, usagef("NAME is empty: leave it out to let the leader choose")
		}),
		ValidArgsFunction: conn.completeMember,
	}} {
		cmd.AddCommand(sub)
	}
	return cmd
}

// withMembers returns a RunE that prints the members that do returns.
func (c *connection) withMembers(do func(context.Context, *client.Client, []string) (api.Cluster, error)) func(*cobra.Command, []string) error {
	return c.with(func(ctx context.Context, cmd *cobra.Command, cl *client.Client, args []string) error {
		cluster, err := do(ctx, cl, args)
		if err != nil {
			return inFlagTerms(err)
		}
		completeFormats(&cluster, nil)
		if c.json {
			return printJSON(cmd.OutOrStdout(), cluster)
		}
		return printMembers(cmd.OutOrStdout(), cluster)
	})
}

func (c *connection) completeMember(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return c.complete(cmd, func(ctx context.Context, cl *client.Client) (names []cobra.Completion) {
		status, _ := cl.Status(ctx) // which has no members on an error
		for _, member := range status.Members {
			if len(args) == 0 && plainWord(member.Name) {
				names = append(names, member.Name)
			}
		}
		return names
	})
}

func printMembers(w io.Writer, cluster api.Cluster) error {
	rows := newTable("NAME", "ADDRESS", "ROLE", "LAG", "VERSION")
	for _, m := range cluster.Members {
		rows.add(m.Name, m.Address, memberRole(m, cluster.Leader), strconv.FormatUint(m.Lag, 10), m.Version)
	}
	if err := rows.print(w); err != nil {
		return err
	}
	if err := printLine(w, "%s", describeFormat(cluster)); err != nil {
		return err
	}
	switch n := cluster.FailureTolerance; n {
	case 0:
		return printLine(w, "The cluster can take no more failures.")
	case 1:
		return printLine(w, "The cluster can take 1 more failure.")
	default:
		return printLine(w, "The cluster can take %d more failures.", n)
	}
}

func memberRole(m api.MemberHealth, leader string) string {
	switch {
	case m.Name == leader:
		return "leader"
	case !m.Reachable:
		return "unreachable"
	case !m.Voter:
		return "joining"
	default:
		return "follower"
	}
}
