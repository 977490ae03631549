package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/history"
)

// What picket events and picket show --at share: where the past comes from, and
// how they say that a part of it is missing.

const auditLogFlag = "audit-log"

// addAuditLogFlag binds no variable: PICKET_AUDIT_LOG is that of picket serve.
func addAuditLogFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String(auditLogFlag, "", "read this `file` of picket serve --audit-log, and those rotated out of it, in place of the cluster")
}

// timeFlag parses a flag that takes a TIME. It returns zero if the flag is absent.
func timeFlag(cmd *cobra.Command, name string, now, after time.Time) (time.Time, error) {
	flag := cmd.Flags().Lookup(name)
	if !flag.Changed {
		return time.Time{}, nil
	}
	t, err := parseTime(flag.Value.String(), now, after)
	if err != nil {
		return t, usagef("--%s %q: %w", name, flag.Value, err)
	}
	return t, nil
}

// clusterHistory yields the events of the locks with a prefix, after a gap if
// the cluster has dropped earlier ones.
func clusterHistory(ctx context.Context, cl *client.Client, prefix string, after uint64) iter.Seq2[history.Entry, error] {
	return func(yield func(history.Entry, error) bool) {
		fromStart := after == 0
		for page, err := range cl.EventPages(ctx, prefix, after) {
			if err != nil {
				yield(history.Entry{}, err)
				return
			}
			if begins := page.Begins; fromStart && begins != nil && !yield(history.Entry{Gap: &history.Gap{To: begins.Time, Revision: begins.Revision}}, nil) {
				return
			}
			fromStart = false
			for _, e := range page.Events {
				if !yield(history.Entry{Event: e}, nil) {
					return
				}
			}
		}
	}
}

func describeGap(gap *history.Gap, inFile bool) string {
	var text string
	switch {
	case !inFile:
		return fmt.Sprintf("the cluster's history begins at %s (revision %d); for earlier events, read a node's --audit-log", showZonedTime(gap.To), gap.Revision)
	case gap.From.IsZero():
		text = fmt.Sprintf("the audit log begins at %s (revision %d)", showZonedTime(gap.To), gap.Revision)
	default:
		text = fmt.Sprintf("the audit log has a gap from %s to %s", showZonedTime(gap.From), showZonedTime(gap.To))
	}
	if gap.Cause != "" {
		text += ": " + gap.Cause
	}
	return text
}

// eventFilter picks the events that picket events prints, and notes what is missing.
type eventFilter struct {
	prefix, key  string
	after        uint64
	since, until time.Time // zero for no limit
	inFile       bool

	gaps []*history.Gap // those that touch the range
	end  time.Time      // of the last event read
}

// parseFlags reads the range of time, and says how it has understood it.
func (f *eventFilter) parseFlags(cmd *cobra.Command) (err error) {
	f.inFile, f.key = cmd.Flags().Changed(auditLogFlag), trimPasted(f.key)
	now := time.Now()
	if f.since, err = timeFlag(cmd, "since", now, time.Time{}); err != nil {
		return err
	}
	if f.until, err = timeFlag(cmd, "until", now, f.since); err != nil {
		return err
	}
	switch {
	case f.since.After(now):
		return usagef("--since %s is in the future; it is now %s", showZonedTime(f.since), showZonedTime(now))
	case f.until.IsZero() && f.since.IsZero():
	case f.until.IsZero():
		note(cmd, "events since %s", showZonedTime(f.since))
	case f.since.IsZero():
		note(cmd, "events until %s", showZonedTime(f.until))
	case f.until.Before(f.since):
		return usagef("--until %s is before --since %s", showZonedTime(f.until), showZonedTime(f.since))
	default:
		note(cmd, "events from %s to %s", showZonedTime(f.since), showZonedTime(f.until))
	}
	return nil
}

func (f *eventFilter) wants(e *api.Event) bool {
	return e.Revision > f.after && !e.Time.Before(f.since) && (f.until.IsZero() || !e.Time.After(f.until)) && (f.key == "" || e.Key == f.key) &&
		slices.ContainsFunc(e.Locks, func(name string) bool { return strings.HasPrefix(name, f.prefix) })
}

func (f *eventFilter) apply(entries iter.Seq2[history.Entry, error]) iter.Seq2[api.Event, error] {
	return func(yield func(api.Event, error) bool) {
		for entry, err := range entries {
			if gap := entry.Gap; gap != nil {
				if !gap.To.Before(f.since) && (f.until.IsZero() || !f.until.Before(gap.From)) && (f.after == 0 || gap.Revision > f.after+1) {
					f.gaps = append(f.gaps, gap)
				}
				continue
			}
			f.end = entry.Event.Time
			if (err != nil || f.wants(&entry.Event)) && !yield(entry.Event, err) {
				return
			}
		}
	}
}

// reportMissing says on standard error what the output lacks. It returns an error
// if that is part of a range which the command line asked for.
func (f *eventFilter) reportMissing(cmd *cobra.Command) error {
	incomplete := false
	for _, gap := range f.gaps {
		note(cmd, "%s", describeGap(gap, f.inFile))
		incomplete = incomplete || !f.since.IsZero() || !f.until.IsZero() && (!gap.From.IsZero() || f.until.Before(gap.To))
	}
	if f.inFile && (f.until.IsZero() || f.until.After(f.end)) {
		note(cmd, "the audit log ends at %s", showZonedTime(f.end))
		incomplete = incomplete || f.since.After(f.end)
	}
	if incomplete {
		return errors.New("events may be missing from the times that you asked for")
	}
	return nil
}

// note prints a remark about the output, apart from it.
func note(cmd *cobra.Command, format string, args ...any) {
	_ = printLine(cmd.ErrOrStderr(), "picket: "+format, args...) // nowhere is left to report a failure
}
