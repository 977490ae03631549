package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/clock"
)

const minTopInterval = 100 * time.Millisecond

var topOrders = []string{string(api.ByWaiters), string(api.ByWaitTime), string(api.ByGrants), string(api.ByRefusals)}

func newTopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show the busiest locks and API keys",
		Long: `Top ranks locks and API keys by their waiters now, or by their waiting time, grants
or refusals over the last five minutes. On a terminal it refreshes until Ctrl-C.

A new leader counts refusals from zero. The other figures survive a change of leader.`,
		Example: `  picket top
  picket top --by refusals --key shop
  picket top --by grants --json | jq -r '.keys[0].name'`,
		Args:              needArgs(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var request api.TopRequest
	var interval time.Duration
	flags := cmd.Flags()
	by := flags.String("by", string(api.ByWaiters), "the `figure` to rank by: "+strings.Join(topOrders, ", "))
	flags.StringVar(&request.Prefix, "prefix", "", "only the locks whose names begin with `text`")
	flags.StringVar(&request.Key, "key", "", "only the claims and calls of the API key with this `name`")
	request.Limit = flags.Int64("limit", 10, "the most locks, and the most keys, to show")
	once := flags.Bool("once", false, "print once, even on a terminal")
	durationVar(flags, &interval, "interval", 2*time.Second, "the time between refreshes")
	_ = cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(topOrders, cobra.ShellCompDirectiveNoFileComp)) // fails only for an unknown flag
	conn := addConnectionFlags(cmd)
	cmd.RunE = conn.with(func(ctx context.Context, cmd *cobra.Command, cl *client.Client, _ []string) error {
		request.By = api.TopOrder(strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(trimPasted(*by))))
		request.Key = trimPasted(request.Key)
		if err := (&api.Call{Top: &request}).Check(); err != nil {
			return usagef("--%s", err.Message)
		}
		if interval < minTopInterval {
			return usagef("--interval must be at least %v", minTopInterval)
		}
		out := cmd.OutOrStdout()
		top, err := cl.Top(ctx, request)
		switch {
		case err != nil:
			return err
		case conn.json:
			return printJSON(out, top)
		case *once || !isTerminal(out) || os.Getenv("TERM") == "dumb":
			return printTop(out, &top, time.Now())
		}
		return refreshTop(ctx, out.(*os.File), top, interval, func(ctx context.Context) (api.Top, error) { return cl.Top(ctx, request) })
	})
	return cmd
}

// refreshTop redraws the screen until a signal. During an outage it keeps the last
// figures, under a line that says so.
func refreshTop(ctx context.Context, screen *os.File, top api.Top, interval time.Duration, read func(context.Context) (api.Top, error)) error {
	ctx, stop := untilSignal(ctx)
	defer stop()
	readAt := time.Now()
	var failure error
	for {
		var frame strings.Builder
		if failure != nil {
			_ = printLine(&frame, "NOT CURRENT: %v", failure) // a Builder cannot fail
		}
		_ = printTop(&frame, &top, readAt)
		if err := drawFrame(screen, frame.String()); err != nil || !clock.Sleep(ctx, interval) {
			return err
		}
		next, err := read(ctx)
		switch failure = err; {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			top, readAt = next, time.Now()
		case exitCode(err) != exitUnavailable:
			return err
		}
	}
}

// drawFrame overwrites the screen with as much of the text as fits. It changes no
// mode of the terminal, so nothing needs restoring however the program ends.
func drawFrame(screen *os.File, text string) error {
	const home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	columns, rows, err := term.GetSize(int(screen.Fd()))
	if err != nil || columns < 2 || rows < 2 {
		columns, rows = 80, 24
	}
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	var frame strings.Builder
	for _, line := range lines[:min(len(lines), rows-1)] {
		frame.WriteString(cutToWidth(line, columns-1) + clearLine + "\n")
	}
	_, err = io.WriteString(screen, home+frame.String()+clearBelow)
	return err
}

func cutToWidth(text string, columns int) string {
	for i, r := range text {
		if columns -= displayWidth(string(r)); columns < 0 {
			return text[:i]
		}
	}
	return text
}

// printTop puts keys first, because they are few, and names after the figures, so
// that a small screen cuts off what matters least.
func printTop(w io.Writer, top *api.Top, at time.Time) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s, by %s, over the last %s\n", showZonedTime(at), safeText(string(top.By)), showMs(top.WindowMs))
	if top.WindowMs-top.RefusalsWindowMs > time.Second.Milliseconds() {
		fmt.Fprintf(&text, "Refusals are of the last %s only, since this leader took over.\n", showMs(top.RefusalsWindowMs))
	}
	if top.Approximate {
		text.WriteString("Too many locks are in use to count each one: figures may be too low.\n")
	}
	figures := func(row api.TopRow, more ...string) []string {
		return append([]string{strconv.FormatInt(row.Waiters, 10), showMs(row.WaitTimeMs), strconv.FormatInt(row.Grants, 10), strconv.FormatInt(row.Refusals, 10), row.Name}, more...)
	}
	keys := newTable("WAITERS", "WAIT TIME", "GRANTS", "REFUSALS", "KEY")
	for _, row := range top.Keys {
		keys.add(figures(row)...)
	}
	if len(top.Keys) > 0 {
		text.WriteString("\n")
		_ = keys.print(&text) // a Builder cannot fail
	}
	locks := newTable("WAITERS", "WAIT TIME", "GRANTS", "REFUSALS", "LOCK", "HELD BY")
	for _, row := range top.Locks {
		locks.add(figures(row, describeHolder(row.Holder, at))...)
	}
	text.WriteString("\n")
	if len(top.Locks) > 0 {
		_ = locks.print(&text)
	} else {
		text.WriteString("No lock was granted, waited for or refused in that time.\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func describeHolder(h *api.Holder, now time.Time) string {
	if h == nil {
		return ""
	}
	who := showLabel(h.Label, h.Owner)
	if who == "" {
		who = "token " + showToken(h.Token)
	}
	if h.Key != "" {
		who += " (key " + h.Key + ")"
	}
	return who + ", for " + showMs(max(now.Sub(h.Since).Milliseconds(), 0))
}
