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
)

func newEventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Show who held what, when, and why it ended",
		Long: `Events prints the history that the cluster keeps, oldest first. With -f it prints
events as they happen, and moves between nodes without a gap or a repeat.
With --json each event is one line.`,
		Example: `  picket events --prefix deploy
  picket events -f
  picket events -f --after 0 --json`,
		Args:              needArgs(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "print new events until interrupted")
	prefix := cmd.Flags().String("prefix", "", "only the locks whose names begin with `text`")
	after := cmd.Flags().Uint64("after", 0, "start after this `revision`; 0 is the oldest kept (default: 0, or with -f the present)")
	conn := addConnectionFlags(cmd)
	cmd.RunE = conn.with(func(ctx context.Context, cmd *cobra.Command, cl *client.Client, _ []string) (err error) {
		if *follow && !cmd.Flags().Changed("after") {
			if *after, err = cl.Revision(ctx); err != nil {
				return err
			}
		}
		read := cl.Events
		if *follow {
			read = cl.Watch
		}
		if conn.json {
			return printEventsJSON(cmd.OutOrStdout(), read(ctx, *prefix, *after))
		}
		return printEvents(cmd.OutOrStdout(), read(ctx, *prefix, *after), *follow)
	})
	return cmd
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
	t := newTable("REVISION", "TIME", "EVENT", "LOCK", "TOKEN", "LABEL", "DETAIL")
	flush := func() error { return nil }
	if live {
		t.widths = []int{8, 19, 7, 16, 16, 24, 0} // a guess at rows yet to come
		flush = func() error { return t.print(w) }
	}
	if err := flush(); err != nil {
		return err
	}
	for e, err := range events {
		if err == nil {
			t.add(strconv.FormatUint(e.Revision, 10), showTime(e.Time), string(e.Type), strings.Join(e.Locks, ", "),
				showToken(e.Token), showLabel(e.Label, e.Owner), eventDetail(e))
			err = flush()
		}
		if err != nil {
			return err
		}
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
