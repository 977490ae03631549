package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
)

// statusReport is what status prints for --json.
type statusReport struct {
	// Cluster is the leader's view, or nil with no quorum.
	Cluster *api.Cluster `json:"cluster,omitempty"`
	Nodes   []nodeReport `json:"nodes"`
}

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the members' health, and how many more can fail",
		Long: `Show each member's role, lag in log entries, and version, the cluster's format and who
holds back the next, and how many more failures the cluster can take. With no quorum,
show what each endpoint knows, and exit with 69.

With --ready, ask each endpoint only whether it has caught up with a leader, which
needs no key, and exit with 69 unless all have. It suits health checks.`,
		Example: `  picket status
  until picket status --ready --endpoints n2:7400; do sleep 1; done`,
		Args: needArgs(),
	}
	conn := addConnectionFlags(cmd)
	ready := cmd.Flags().Bool("ready", false, "only check that every endpoint is ready")
	cmd.RunE = conn.with(func(ctx context.Context, cmd *cobra.Command, cl *client.Client, _ []string) error {
		config, err := conn.config()
		if err != nil {
			return err
		}
		var report statusReport
		var verdict error
		if *ready {
			report.Nodes = queryEndpoints(ctx, config, askReady)
			verdict = allReady(report.Nodes)
		} else {
			report.Nodes = queryEndpoints(ctx, config, askStatus)
			if report.Cluster, verdict = leadersView(ctx, cl, report.Nodes); errors.Is(verdict, client.ErrDenied) {
				return verdict
			}
		}
		if conn.json {
			err = printJSON(cmd.OutOrStdout(), report)
		} else if !*ready {
			err = report.print(cmd.OutOrStdout())
		}
		if err == nil && verdict != nil {
			// Not an api.Error, which --json would print as a second document.
			return codedError{errors.New(verdict.Error()), exitUnavailable}
		}
		return err
	})
	return cmd
}

func allReady(nodes []nodeReport) error {
	var reasons []string
	for _, n := range nodes {
		if !n.Ready {
			reasons = append(reasons, n.Endpoint+": "+n.Error)
		}
	}
	if reasons != nil {
		return fmt.Errorf("not ready: %s", strings.Join(reasons, "; "))
	}
	return nil
}

func leadersView(ctx context.Context, cl *client.Client, nodes []nodeReport) (*api.Cluster, error) {
	if !slices.ContainsFunc(nodes, func(n nodeReport) bool { return n.answered }) {
		return nil, errors.New("no node answers: check --endpoints, and that the nodes run")
	}
	cluster, err := cl.Members(ctx)
	if errors.Is(err, client.ErrUnavailable) {
		return nil, errors.New("no leader within reach: a majority of the members must be running and able to reach each other")
	}
	if err != nil {
		return nil, err
	}
	completeFormats(&cluster, nodes)
	return &cluster, nil
}

func (r statusReport) print(w io.Writer) error {
	if r.Cluster == nil {
		return printNodes(w, r.Nodes)
	}
	if err := printMembers(w, *r.Cluster); err != nil {
		return err
	}
	var latest *api.Status
	clusters := map[string]bool{}
	for _, n := range r.Nodes {
		if s := n.Status; s != nil && s.Cluster != "" {
			clusters[s.Cluster] = true
			if latest == nil || s.AppliedIndex > latest.AppliedIndex {
				latest = s
			}
		}
	}
	switch {
	case len(clusters) > 1:
		return printLine(w, "Warning: --endpoints names nodes of %d different clusters, whose locks do not exclude each other.", len(clusters))
	case latest == nil:
		return nil
	case latest.HoldOffMs > 0:
		return printLine(w, "Holding off: nothing is granted for another %s.", showMs(latest.HoldOffMs))
	}
	return printLine(w, "Locks %d, holders %d, waiters %d, sessions %d, last token %d.",
		latest.Locks, latest.Holders, latest.Waiters, latest.Sessions, latest.LastToken)
}

func printNodes(w io.Writer, nodes []nodeReport) error {
	rows := newTable("ENDPOINT", "NAME", "STATE", "TERM", "LAST TOKEN", "VERSION", "ERROR")
	for _, n := range nodes {
		if s := n.Status; s != nil {
			rows.add(n.Endpoint, s.Name, s.State, strconv.FormatUint(s.Term, 10), strconv.FormatUint(s.LastToken, 10), s.Version, "")
		} else {
			rows.add(n.Endpoint, "", "", "", "", "", n.Error)
		}
	}
	return rows.print(w)
}
