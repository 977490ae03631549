//go:build linux || darwin || freebsd

package supervise

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

const (
	guardArgument = "__guard"

	// leftoverDelay is how long processes may run after the command has exited before
	// they get SIGTERM. It lets a tee drain its pipe, or a daemon call setsid.
	leftoverDelay = 250 * time.Millisecond
	// pollInterval is how often the guard checks for remaining processes. They may not
	// be its children, so they can exit without a SIGCHLD.
	pollInterval = 10 * time.Millisecond
)

// Guard runs the guard and exits, if Run started this process as one. Otherwise it
// returns immediately.
func Guard() {
	if len(os.Args) != 3 || os.Args[1] != guardArgument {
		return
	}
	fd, err := strconv.Atoi(os.Args[2])
	if err != nil {
		return
	}
	runtime.LockOSThread() // the parent-death signal follows the thread that forked
	syscall.CloseOnExec(fd)
	conn := os.NewFile(uintptr(fd), "caller")
	requests := receive[request](conn)
	// A service manager signals every process of a unit. The guard must survive that.
	Notify()
	g := &guard{reports: gob.NewEncoder(conn)}
	g.send(report{Ready: true})
	if first := <-requests; first.Start != nil {
		g.launch, g.guardLease, g.deadline = *first.Start, *first.Lease, first.Lease.End.earliest()
		g.run(requests)
	} else {
		g.StopRequested = true
	}
	g.send(report{Done: &g.outcome})
	os.Exit(0)
}

type process struct {
	pid, parent, group int
	state              rune
}

type guard struct {
	launch
	guardLease // the last one received
	outcome
	reports    *gob.Encoder
	killSwitch killSwitch

	group    int
	deadline instant // the lease's end on the shared clock, as last estimated
	exitedAt instant // zero while the command itself runs
	killAt   instant // zero until SIGTERM has been sent; then it never moves later
}

// send ignores a failure, because the guard must continue if the caller has died.
func (g *guard) send(r report) { _ = g.reports.Encode(r) }

func (g *guard) run(requests <-chan request) {
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	if !g.start() {
		return
	}
	// The tick also compensates for Go's timers, which NTP slews and which stop while
	// the machine sleeps.
	for tick := time.Tick(time.Second); ; {
		g.reap()
		if end := g.End.earliest(); end < g.deadline {
			g.setDeadline(end)
		}
		if g.exitedAt != 0 && !anyProcessLeft(g.group) {
			return
		}
		if g.killAt != 0 && now() > g.deadline+g.Grace {
			g.Survived = true // it is stuck in the kernel, or another user's
			return
		}
		select {
		case <-children:
		case <-tick:
			g.armOtherGroups()
		case <-time.After(g.sendDueSignals()):
		case req, open := <-requests:
			if !open {
				requests, req = nil, request{Stop: true}
				g.returnTerminal()
			}
			g.handle(req)
		}
	}
}

// termAt is the latest time at which to send SIGTERM.
func (g *guard) termAt() instant { return g.deadline - g.Margin - g.Grace }

func (g *guard) start() bool {
	if now() >= g.termAt() {
		g.DeadlineReached = true
		return false
	}
	if err := g.killSwitch.prepare(); err != nil {
		g.Failed = &StartError{fmt.Sprintf("cannot guard %s: %v", g.Args[0], err), 126}
		return false
	}
	g.killSwitch.setTimer(g.deadline - g.Margin/2)
	attr := &syscall.ProcAttr{Env: g.Env, Files: []uintptr{0, 1, 2}, Sys: processAttributes()}
	attr.Sys.Setpgid, attr.Sys.Foreground = true, g.Foreground
	pid, err := syscall.ForkExec(g.Path, g.Args, attr)
	if errors.Is(err, syscall.ENOEXEC) { // a script with no #! line, which shells run
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", "--", g.Path}, g.Args[1:]...), attr)
	}
	switch {
	case errors.Is(err, syscall.ENOENT):
		g.Failed = &StartError{fmt.Sprintf("cannot run %s: it or its interpreter is missing; check its #! line, also for a Windows line end", g.Args[0]), 127}
	case err != nil:
		g.Failed = &StartError{fmt.Sprintf("cannot run %s: %v", g.Args[0], err), 126}
	default:
		g.group = pid
		g.killSwitch.arm(pid)
		g.send(report{Started: pid})
	}
	return err == nil
}

func (g *guard) handle(req request) {
	switch {
	case req.Stop:
		g.reap()
		g.StopRequested = g.StopRequested || g.exitedAt == 0 && g.killAt == 0
		g.terminate()
	case req.Signal != 0:
		_ = syscall.Kill(-g.group, req.Signal) // it may just have ended
	case g.killAt == 0 || req.Lease.End.earliest() < g.deadline:
		g.guardLease = *req.Lease
		g.setDeadline(g.End.earliest())
	}
}

// setDeadline moves the deadline. After SIGTERM it must only move earlier.
func (g *guard) setDeadline(end instant) {
	g.deadline = end
	if g.killAt != 0 {
		if now() >= g.killAt {
			return // SIGKILL is due or was sent, and kill disables the timer
		}
		g.killAt = min(g.killAt, end-g.Margin)
	}
	// If the estimate has jumped into the past, the guard is running and kills the
	// command itself. The timer must leave it time for that.
	g.killSwitch.setTimer(max(end-g.Margin/2, min(now()+g.Margin/2, g.End.Shared-g.Margin/2)))
}

// sendDueSignals sends SIGTERM or SIGKILL if one is due, and returns how long the
// guard can sleep.
func (g *guard) sendDueSignals() time.Duration {
	switch t := now(); {
	case g.killAt != 0:
		if t >= g.killAt {
			g.kill()
		}
	case t >= g.termAt():
		g.DeadlineReached = g.exitedAt == 0
		g.terminate()
	case g.exitedAt == 0:
		return g.termAt() - t
	case t >= g.exitedAt+leftoverDelay:
		g.terminate()
	}
	return pollInterval
}

func (g *guard) terminate() {
	if g.killAt != 0 {
		return
	}
	t := now()
	g.killAt = min(t+g.Grace, g.deadline-g.Margin)
	if t >= g.killAt {
		g.kill()
		return
	}
	// A stopped process needs SIGCONT to handle SIGTERM. Errors are ignored, because
	// any target may just have exited.
	_, _ = syscall.Kill(-g.group, syscall.SIGTERM), syscall.Kill(-g.group, syscall.SIGCONT)
	for _, p := range g.armOtherGroups() {
		_, _ = syscall.Kill(p.pid, syscall.SIGTERM), syscall.Kill(p.pid, syscall.SIGCONT)
	}
}

// armOtherGroups returns the descendants outside the command's group, and arms the
// kill switch for the groups that they lead. The guard also calls it every second,
// because under CPU starvation it may have no time to search at the deadline.
func (g *guard) armOtherGroups() []process {
	found := otherGroupDescendants(g.group)
	for _, p := range found {
		if p.pid == p.group {
			g.killSwitch.arm(p.group)
		}
	}
	return found
}

// kill sends SIGKILL to everything. It disables the kill switch's timer once the
// armed groups are dead, so that the timer cannot kill the guard during the slower
// search for other descendants.
func (g *guard) kill() {
	_ = syscall.Kill(-g.group, syscall.SIGKILL)
	g.killSwitch.killAll()
	g.killSwitch.setTimer(0)
	for _, p := range otherGroupDescendants(g.group) {
		_ = syscall.Kill(p.pid, syscall.SIGKILL)
	}
}

// reap collects the children that have exited, including adopted orphans.
func (g *guard) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch {
		case err != nil || pid == 0:
			return
		case pid != g.group:
		case status.Exited() || status.Signaled():
			g.Status, g.exitedAt = status, now()
			g.DeadlineReached = g.DeadlineReached || g.exitedAt > g.deadline // the guard itself was paused
		case g.killAt == 0:
			// On BSD, Go takes a stop by SIGSTOP for a continuation, and gives -1.
			by := status.StopSignal()
			if by < 0 {
				by = syscall.SIGSTOP
			}
			g.send(report{Stopped: by})
		}
	}
}

// returnTerminal gives the terminal back to the caller's group after the caller has
// died, because the script that ran the caller may need it.
func (g *guard) returnTerminal() {
	if fd := openControllingTerminal(); foreground(fd) == g.group {
		signal.Ignore(syscall.SIGTTOU)
		setForeground(fd, g.CallerGroup)
	}
}
