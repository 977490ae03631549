package main

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/audit"
	"github.com/picketlock/picket/internal/history"
)

func newEventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Show who held what, when, and why it ended",
		Long: `Events prints the history that the cluster keeps, oldest first. With -f it prints
events as they happen, and moves between nodes without a gap or a repeat.
With --json each event is one line.

The cluster keeps its last 100,000 events, and --audit-log reads older ones. If
events are missing, a line on standard error says which. If they are within
--since and --until, the exit code is 1.

` + timeHelp,
		Example: `  picket events --prefix deploy
  picket events --since 02:00 --until 02:15 --key shop
  picket events --since "2h ago" --audit-log audit.jsonl
  picket events -f
  picket events -f --after 0 --json`,
		Args:              needArgs(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var filter eventFilter
	flags := cmd.Flags()
	follow := flags.BoolP("follow", "f", false, "print new events until interrupted")
	flags.StringVar(&filter.prefix, "prefix", "", "only the locks whose names begin with `text`")
	flags.StringVar(&filter.key, "key", "", "only the claims of the API key with this `name`")
	flags.Uint64Var(&filter.after, "after", 0, "start after this `revision`; 0 is the oldest kept (default: 0, or with -f the present)")
	flags.String("since", "", "only events at or after this `TIME`")
	flags.String("until", "", "only events at or before this `TIME`; a time of day is the first after --since")
	auditLog := addAuditLogFlag(cmd)
	conn := addConnectionFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("follow", "until")
	cmd.MarkFlagsMutuallyExclusive("follow", auditLogFlag)

	printAll := func(events iter.Seq2[api.Event, error]) error {
		if conn.json {
			return printEventsJSON(cmd.OutOrStdout(), events)
		}
		return printEvents(cmd.OutOrStdout(), events, *follow)
	}
	fromCluster := conn.with(func(ctx context.Context, cmd *cobra.Command, cl *client.Client, _ []string) error {
		if *follow {
			return printAll(filter.apply(followCluster(ctx, cmd, cl, &filter)))
		}
		return printAll(filter.apply(clusterHistory(ctx, cl, filter.prefix, filter.after)))
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := filter.parseFlags(cmd); err != nil {
			return err
		}
		if filter.inFile {
			err = printAll(filter.apply(audit.Read(*auditLog)))
		} else {
			err = fromCluster(cmd, args)
		}
		if err != nil {
			return err
		}
		return filter.reportMissing(cmd)
	}
	return cmd
}

// followCluster yields events as they happen. If it starts in the past, it first
// says where the history begins, since it will have no end at which to say so.
func followCluster(ctx context.Context, cmd *cobra.Command, cl *client.Client, filter *eventFilter) iter.Seq2[history.Entry, error] {
	return func(yield func(history.Entry, error) bool) {
		after := filter.after
		for page, err := range cl.EventPages(ctx, filter.prefix, after) {
			switch begins := page.Begins; {
			case err != nil:
				yield(history.Entry{}, err)
				return
			case !cmd.Flags().Changed("after") && filter.since.IsZero():
				after = page.Revision
			case after == 0 && begins != nil && !begins.Time.Before(filter.since):
				note(cmd, "%s", describeGap(&history.Gap{To: begins.Time, Revision: begins.Revision}, false))
			}
			break
		}
		for e, err := range cl.Watch(ctx, filter.prefix, after) {
			if !yield(history.Entry{Event: e}, err) {
				return
			}
		}
	}
}

func printEventsJSON(w io.Writer, events iter.Seq2[api.Event, error]) error {
	for event, err := range events {
		if err == nil {
			err = printJSON(w, event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func printEvents(w io.Writer, events iter.Seq2[api.Event, error], live bool) error {
	t := newTable("REVISION", "TIME", "EVENT", "LOCK", "TOKEN", "KEY", "LABEL", "DETAIL")
	flush := func() error { return nil }
	if live {
		t.widths = []int{8, 19, 7, 16, 16, 8, 24, 0} // a guess at rows yet to come
		flush = func() error { return t.print(w) }
	}
	if err := flush(); err != nil {
		return err
	}
	for e, err := range events {
		if err == nil {
			t.add(strconv.FormatUint(e.Revision, 10), showTime(e.Time), string(e.Type), strings.Join(e.Locks, ", "),
				showToken(e.Token), e.Key, showLabel(e.Label, e.Owner), eventDetail(e))
			err = flush()
		}
		if err != nil {
			return err
		}
	}
	if !live {
		t.omitIfEmpty("KEY")
	}
	return t.print(w)
}

func eventDetail(e api.Event) string {
	var parts []string
	add := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(e.Mode == api.Shared, "shared")
	add(e.Permits > 1, "%d permits", e.Permits)
	add(e.Type == api.EventUpdated, "new value")
	add(e.Reason != "", "%s", e.Reason)
	add(e.SessionReason != "", "session %s", e.SessionReason)
	if r := e.Revocation; r != nil {
		add(r.By != "", "by %s", r.By)
		add(r.Key != "", "key %s", r.Key)
		add(r.Reason != "", "%q", r.Reason)
	}
	add(e.WaitedMs > 0, "waited %s", showMs(e.WaitedMs))
	add(e.HeldMs > 0, "held %s", showMs(e.HeldMs))
	add(e.MinHoldLeftMs > 0, "minimum hold for %s more", showMs(e.MinHoldLeftMs))
	return strings.Join(parts, ", ")
}
