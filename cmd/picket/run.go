package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/millis"
	"github.com/picketlock/picket/internal/supervise"
)

// runner is one "picket run".
type runner struct {
	conn   *connection
	claim  *claimFlags
	attach string
	grace  time.Duration

	cmd     *cobra.Command
	client  *client.Client
	names   []string
	lock    *client.Lock
	stop    stopTimes
	command supervise.Command
}

func newRunCommand() *cobra.Command {
	r := &runner{}
	cmd := &cobra.Command{
		Use:   "run [flags] NAME... -- COMMAND...",
		Short: "Run a command under a lock",
		Long: `Run waits for the named locks, runs the command, and releases them.

The command gets the terminal, the signals that run gets, and the variables
PICKET_LOCK, PICKET_ID and PICKET_TOKEN. If the lock is lost, the command's whole
process group gets SIGTERM and then SIGKILL before the lease ends, even if run
itself is killed or stopped.

The exit code is the command's own, or 64 for a mistake in the command line,
69 with no quorum in reach, 75 if the lock is busy, 76 if it was lost, and 77 if
the API key is refused.`,
		Example: `  picket run deploy -- ./deploy.sh
  picket run -w 30s account/1 account/2 -- ./transfer 1 2
  picket run -n -E 0 --min-hold 10m nightly -- ./report.sh
  picket run --limit 3 builders -- make
  picket run -- -name-with-a-dash -- ./job.sh
  picket run --attach "$PICKET_ID" -- ./migrate.sh`,
		Args:        r.parseArgs,
		RunE:        r.run,
		Annotations: map[string]string{jsonToStderrAnnotation: "yes"},
	}
	r.claim = addClaimFlags(cmd, 10*time.Second, "the lease: how long the lock outlasts a dead host")
	durationVar(cmd.Flags(), &r.grace, "grace", 0, "between SIGTERM and SIGKILL (default: an eighth of the TTL, up to 10s)")
	cmd.Flags().StringVar(&r.attach, "attach", "", "renew the acquired claim with this `id`, and leave it held")
	r.conn = addConnectionFlags(cmd)
	cmd.ValidArgsFunction = r.conn.completeRun
	return cmd
}

// splitArgs separates the names from the command, at the "--" that ended the flags.
// A name that begins with "-" must follow that "--", so then a second one separates them.
func splitArgs(args []string, dash int, attaching bool) (names, command []string) {
	names, command = args[:dash], args[dash:]
	second := slices.Index(command, "--")
	if !attaching && second >= 0 && (dash == 0 || strings.HasPrefix(command[0], "-")) {
		return args[:dash+second], command[second+1:]
	}
	return names, command
}

func (r *runner) parseArgs(cmd *cobra.Command, args []string) error {
	if cmd.ArgsLenAtDash() < 0 {
		return errors.New("put -- before the command, as in: picket run NAME -- COMMAND")
	}
	attaching := cmd.Flags().Changed("attach")
	r.names, r.command.Args = splitArgs(args, cmd.ArgsLenAtDash(), attaching)
	switch names := len(r.names); {
	case len(r.command.Args) == 0:
		return errors.New("give a command after --")
	case !attaching && names == 0:
		return errors.New("give a lock's name before --")
	case attaching && names > 0:
		return errors.New("--attach takes no lock's name: the claim has its locks")
	case attaching && r.claim.anyGiven() != "":
		return fmt.Errorf("%s cannot go with --attach: give it to acquire", r.claim.anyGiven())
	}
	return nil
}

func (r *runner) run(cmd *cobra.Command, _ []string) (err error) {
	r.cmd = cmd
	if cmd.Flags().Changed("grace") {
		r.stop.grace = &r.grace
	}
	// A mistyped command should not wait its turn, or use up a minimum hold.
	if r.command.Path, err = supervise.Find(r.command.Args[0]); err != nil {
		return startFailure(err)
	}
	if r.client, err = r.conn.dial(); err != nil {
		return err
	}
	acquire := r.acquireLock
	if cmd.Flags().Changed("attach") {
		acquire = r.attachClaim
	}
	r.command.Signals = supervise.Notify()
	if err := cancelOnSignal(cmd.Context(), r.command.Signals, acquire); err != nil {
		r.client.Close() // withdraws the claim
		return r.claim.applyConflictCode(cmd, err)
	}
	r.command.Env = r.environment()
	r.command.Lease, r.command.Updates = r.stop.follow(r.lock)
	result, err := supervise.Run(r.lock.Context(), r.command)
	if err != nil {
		r.client.Close()
		return startFailure(err)
	}
	return r.finish(result)
}

func startFailure(err error) error {
	if failed, ok := errors.AsType[*supervise.StartError](err); ok {
		return codedError{err, failed.Code}
	}
	return err
}

func (r *runner) acquireLock(ctx context.Context) error {
	options, err := r.claim.options(r.cmd, r.names)
	if err != nil {
		return err
	}
	r.stop.maxHold = r.claim.maxHold
	if err := r.stop.check(r.claim.ttl); err != nil {
		return err
	}
	if err := r.claim.refuseSelfDeadlock(ctx, r.cmd, r.client, r.names); err != nil {
		return err
	}
	r.lock, err = r.client.Lock(ctx, r.names[0], options...)
	return err
}

func (r *runner) attachClaim(ctx context.Context) error {
	id, err := parseID(r.attach)
	if err != nil {
		return err
	}
	renewal, err := r.client.Renew(ctx, id)
	if err != nil {
		return err
	}
	r.names = renewal.Locks
	if r.lock, err = r.client.Attach(ctx, id); err != nil {
		return err
	}
	if renewal.MaxHoldLeftMs != nil {
		r.stop.maxHold = millis.Duration(*renewal.MaxHoldLeftMs)
	}
	return r.stop.check(millis.Duration(cmp.Or(renewal.TTLMs, renewal.LeaseMs))) // an older node gives no TTL
}

// environment returns the command's variables, which replace those of an enclosing run.
func (r *runner) environment() []string {
	env := os.Environ()
	for _, v := range [][2]string{
		{"PICKET_LOCK=", strings.Join(r.names, "\n")},
		{"PICKET_ID=", r.lock.ID()},
		{"PICKET_TOKEN=", strconv.FormatUint(r.lock.Token(), 10)},
		{enclosingVariable + "=", withEnclosingRun(r.lock.Token())},
	} {
		env = slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, v[0]) })
		env = append(env, v[0]+v[1])
	}
	return env
}

// finish releases the lock after the command has ended, and chooses the exit code.
func (r *runner) finish(result supervise.Result) error {
	if result.Survived {
		// The client stays open, because closing it would release the lock.
		return codedError{fmt.Errorf("cannot end the command, which may outlive its hold on %s: it runs as another user, or is stuck in the kernel",
			strings.Join(r.names, ", ")), exitLost}
	}
	if result.StopReason != nil {
		defer r.closeWithTimeout()
		return r.lostError(", so the command was ended", result.StopReason)
	}
	// Ask the cluster, because the lock may have been revoked since the last renewal.
	var err error
	if r.cmd.Flags().Changed("attach") {
		_, err = r.client.Renew(r.lock.Context(), r.lock.ID())
	} else {
		err = r.lock.Unlock(r.cmd.Context())
	}
	r.closeWithTimeout()
	if errors.Is(err, client.ErrLost) {
		return r.lostError(fmt.Sprintf(" before the command exited with %d", result.Code), err)
	}
	if err != nil {
		_ = printLine(r.cmd.ErrOrStderr(), "picket: the command ended within its lease, which is left to run out: %v", err)
	}
	result.RaiseInterrupt()
	return exitStatus(result.Code)
}

// closeWithTimeout closes the client, but waits at most a second for an unreachable
// cluster. A lease that is not released expires.
func (r *runner) closeWithTimeout() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		r.client.Close()
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}

// lostError says why the lock was lost, in the client's words.
func (r *runner) lostError(when string, cause error) error {
	if errors.Is(cause, supervise.ErrDeadline) {
		// The guard acts before the lock's context ends, so that has no cause yet.
		cause = r.lock.DeadlineCause()
	}
	reason := api.ReasonExpired
	if detail, ok := errors.AsType[*api.Error](cause); ok {
		reason = detail.Reason
	} else if errors.Is(cause, supervise.ErrGuardDied) {
		reason = api.ReasonReleased
	}
	why := strings.TrimPrefix(cause.Error(), client.ErrLost.Error()+": ")
	why = strings.Replace(why, "could not be renewed in time", "was not renewed in time", 1) // scripts match run's wording
	return &api.Error{Code: api.CodeEnded, Reason: reason, Message: fmt.Sprintf("lost %s%s: %s", strings.Join(r.names, ", "), when, why)}
}
