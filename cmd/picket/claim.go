package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
)

// claimFlags are the flags with which run and acquire ask for a lock.
type claimFlags struct {
	set *pflag.FlagSet

	nonblock, shared, exclusive bool
	wait, ttl, minHold, maxHold time.Duration
	busyCode                    uint8
	limit, permits, priority    int
	label, value                string
}

func addClaimFlags(cmd *cobra.Command, ttl time.Duration, ttlUsage string) *claimFlags {
	flags := pflag.NewFlagSet("claim", pflag.ContinueOnError)
	f := &claimFlags{set: flags}
	flags.BoolVarP(&f.nonblock, "nonblock", "n", false, "fail at once if the lock is busy")
	durationVar(flags, &f.wait, "wait", 0, "fail if the lock is still busy after this long (default: wait for ever)")
	flags.Lookup("wait").Shorthand = "w"
	flags.Uint8VarP(&f.busyCode, "conflict-exit-code", "E", exitBusy, "the exit `code` for a busy lock")
	flags.BoolFuncP("shared", "s", "share the lock with other -s holders", f.setMode(true))
	flags.BoolFuncP("exclusive", "x", "hold the lock alone (the default)", f.setMode(false))
	durationVar(flags, &f.ttl, "ttl", ttl, ttlUsage)
	flags.IntVar(&f.limit, "limit", 0, "make the lock a semaphore with `N` permits; implies -s")
	flags.IntVar(&f.permits, "permits", 1, "take `N` of the semaphore's permits; needs --limit")
	flags.IntVar(&f.priority, "priority", 0, "queue ahead of waiters whose priority is below `N`")
	durationVar(flags, &f.minHold, "min-hold", 0, "keep the lock taken until this long after the grant")
	durationVar(flags, &f.maxHold, "max-hold", 0, "lose the lock this long after the grant")
	flags.StringVar(&f.label, "label", "", "`text` that tells others who and why (default: user@host and pid)")
	flags.StringVar(&f.value, "value", "", "`text` to publish while the lock is held, such as an address")
	cmd.Flags().SortFlags, flags.SortFlags = false, false
	cmd.Flags().AddFlagSet(flags)
	cmd.Flags().SetNormalizeFunc(flockAliases)
	return f
}

// setMode lets the last of -s and -x win, as flock(1) does.
func (f *claimFlags) setMode(shared bool) func(string) error {
	return func(text string) error {
		on, err := strconv.ParseBool(text)
		f.shared, f.exclusive = on == shared, on != shared
		return err
	}
}

// flockAliases accepts the other names that flock(1) has for its flags.
func flockAliases(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	switch name {
	case "nb", "nonblocking":
		return "nonblock"
	case "timeout":
		return "wait"
	}
	return pflag.NormalizedName(name)
}

// anyGiven returns the name of a claim flag that is on the command line, or "".
func (f *claimFlags) anyGiven() (name string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			name = "--" + flag.Name
		}
	})
	return name
}

// options returns the client options for the claim. The caller passes names[0] itself.
func (f *claimFlags) options(cmd *cobra.Command, names []string) ([]client.Option, error) {
	options := []client.Option{
		client.Also(names[1:]...), client.TTL(f.ttl), client.Priority(f.priority),
		client.MinHold(f.minHold), client.Label(f.label), client.Value(f.value),
	}
	switch limited := f.set.Changed("limit"); {
	case limited && f.exclusive:
		return nil, usagef("--limit makes a shared lock, so it cannot go with -x")
	case !limited && f.set.Changed("permits"):
		return nil, usagef("--permits needs --limit, which says how many the semaphore has")
	case (limited || f.shared) && f.minHold > 0:
		return nil, usagef("--min-hold is for exclusive locks, so it cannot go with -s or --limit")
	case limited:
		options = append(options, client.Limit(f.limit), client.Permits(f.permits))
	case f.shared:
		options = append(options, client.Shared())
	}
	if f.nonblock {
		options = append(options, client.MaxWait(0))
	} else if f.set.Changed("wait") {
		options = append(options, client.MaxWait(f.wait))
	}
	if f.set.Changed("max-hold") {
		options = append(options, client.MaxHold(f.maxHold))
	}
	if stderr := cmd.ErrOrStderr(); isTerminal(stderr) {
		options = append(options, client.OnWait(func(w client.Wait) {
			_ = printLine(stderr, "picket: waiting for %s, %s; number %d in the queue", w.Lock, heldBy(w.Holders), w.Position)
		}))
	}
	return options, nil
}

func heldBy(holders []api.Holder) string {
	switch {
	case len(holders) == 0:
		return "which nobody holds yet"
	case len(groupByToken(holders)) > 1:
		return "held by " + holderName(holders[0]) + " and others"
	case holders[0].Ended:
		return "kept by the minimum hold of " + holderName(holders[0])
	}
	return "held by " + holderName(holders[0])
}

func holderName(holder api.Holder) string {
	if holder.Label == "" {
		return fmt.Sprintf("token %d", holder.Token)
	}
	return holder.Label
}

// applyConflictCode applies -E. With -E 0 a busy lock is not a failure, so the message
// goes only to a terminal; otherwise cron would mail it.
func (f *claimFlags) applyConflictCode(cmd *cobra.Command, err error) error {
	switch {
	case !errors.Is(err, client.ErrBusy):
		return inFlagTerms(err)
	case f.busyCode == 0 && !isTerminal(cmd.ErrOrStderr()) && !wantsJSON(cmd):
		return nil
	}
	return codedError{err, int(f.busyCode)}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// cancelOnSignal calls acquire with a context that the first signal cancels. After a
// signal it returns signalled, even if acquire succeeded. Later signals stay in the channel.
func cancelOnSignal(ctx context.Context, signals <-chan os.Signal, acquire func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = acquire(ctx)
	}()
	select {
	case <-done:
		return err
	case s := <-signals:
		cancel()
		<-done
		return signalled(s.(syscall.Signal))
	}
}
