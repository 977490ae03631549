package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/audit"
	"github.com/picketlock/picket/internal/history"
)

// pastLock is what picket show --at --json prints.
type pastLock struct {
	Name     string          `json:"name"`
	At       time.Time       `json:"at"`
	Holders  []history.Claim `json:"holders"`
	Waiters  []history.Claim `json:"waiters"`
	Complete bool            `json:"complete"`
}

// showAt is picket show --at. It prints what the history shows, and fails if that
// may not be all.
func showAt(cmd *cobra.Command, conn *connection, name, file string) error {
	now := time.Now()
	at, err := timeFlag(cmd, "at", now, time.Time{})
	if err != nil {
		return err
	}
	if at.After(now) {
		return usagef("--at %s is in the future; it is now %s", showZonedTime(at), showZonedTime(now))
	}
	if err := (&api.Call{Lock: &api.LockRequest{Name: name}}).Check(); err != nil {
		return inFlagTerms(err)
	}
	replay, inFile := history.NewReplay(name, at), cmd.Flags().Changed(auditLogFlag)
	var present *api.LockView
	if inFile {
		err = replayFile(replay, file)
	} else {
		err = conn.with(func(ctx context.Context, _ *cobra.Command, cl *client.Client, _ []string) (err error) {
			present, err = replayCluster(ctx, replay, cl, name)
			return err
		})(cmd, nil)
	}
	if err != nil {
		return err
	}
	moment := replay.Finish(present)
	if conn.json {
		err = printJSON(cmd.OutOrStdout(), pastLock{name, at.UTC(),
			append([]history.Claim{}, moment.Holders...), append([]history.Claim{}, moment.Waiters...), moment.Doubt == history.NoDoubt})
	} else {
		err = printMoment(cmd.OutOrStdout(), name, at, &moment)
	}
	if err != nil {
		return err
	}
	return doubtError(name, at, &moment, inFile)
}

func replayFile(replay *history.Replay, file string) error {
	for entry, err := range audit.Read(file) {
		if err != nil || !replay.Add(entry) {
			return err
		}
	}
	return nil
}

// replayCluster returns the lock's present state, and replays the events up to it.
func replayCluster(ctx context.Context, replay *history.Replay, cl *client.Client, name string) (*api.LockView, error) {
	view, err := cl.Inspect(ctx, name)
	if err != nil {
		return nil, err
	}
	for entry, err := range clusterHistory(ctx, cl, name, 0) {
		if err != nil || entry.Event.Revision > view.Revision {
			return &view, err
		}
		replay.Add(entry)
	}
	return &view, nil
}

func doubtError(name string, at time.Time, m *history.Moment, inFile bool) error {
	var why string
	switch m.Doubt {
	case history.NoDoubt:
		return nil
	case history.InGap:
		why = describeGap(m.Gap, inFile)
	case history.AfterEnd:
		why = "the audit log ends at " + showZonedTime(m.End)
	case history.LongClaims:
		why = fmt.Sprintf("a claim that began before %s and lasted beyond %s would not show", showZonedTime(m.Gap.To), showZonedTime(m.End))
	}
	return fmt.Errorf("cannot say for sure who held %s at %s: %s", name, showZonedTime(at), why)
}

func printMoment(w io.Writer, name string, at time.Time, m *history.Moment) error {
	if len(m.Holders)+len(m.Waiters) == 0 {
		if m.Doubt != history.NoDoubt {
			return nil // "free" would be a guess
		}
		return printFreeMoment(w, name, at, m)
	}
	if err := printLine(w, "%s at %s:", name, showZonedTime(at)); err != nil {
		return err
	}
	t := newTable("STATE", "MODE", "TOKEN", "SINCE", "UNTIL", "OUTCOME", "KEY", "LABEL")
	add := func(state string, c history.Claim) {
		mode, until := string(c.Mode), ""
		if c.Permits > 1 {
			mode += fmt.Sprintf(" (%d permits)", c.Permits)
		}
		if !c.Until.IsZero() {
			until = showTime(c.Until)
		}
		t.add(state, mode, showToken(c.Token), showTime(c.Since), until, c.Outcome, c.Key, showLabel(c.Label, c.Owner))
	}
	for _, c := range m.Holders {
		if c.Ended {
			add("min-hold", c)
		} else {
			add("held", c)
		}
	}
	for _, c := range m.Waiters {
		add("waited", c)
	}
	return t.print(w)
}

// printFreeMoment also names the holds on either side, since a time that somebody
// types is seldom exact.
func printFreeMoment(w io.Writer, name string, at time.Time, m *history.Moment) error {
	err := printLine(w, "%s was free at %s", name, showZonedTime(at))
	if e := m.Previous; e != nil && err == nil {
		err = printLine(w, "the hold before, token %d, ended %s earlier", e.Token, showMs(at.Sub(e.Time).Milliseconds()))
	}
	if e := m.Next; e != nil && err == nil {
		err = printLine(w, "the next, token %d, began %s later", e.Token, showMs(e.Time.Sub(at).Milliseconds()))
	}
	return err
}
