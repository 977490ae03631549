//go:build linux

package cli_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// writeRivals writes two scripts. stubborn is three processes that outlive
// SIGTERM, one of them in a group of its own. witness fails if any is running.
func (h *host) writeRivals() {
	h.writeScript("stubborn", `trap '' TERM
		sleep 600 & echo $$ $! > pids
		{ timeout 600 sh -c 'trap "" TERM; echo $$; exec sleep 600 >&-' & } | head -1 >> pids
		trap 'echo got SIGTERM' TERM
		echo ready
		while :; do wait; done`)
	h.writeScript("witness", `pids=$(cat pids) || exit
		for pid in $pids; do
			if grep -s '^State:.[^ZX]' /proc/$pid/status; then echo "$pid runs beside me"; exit 1; fi
		done`)
}

// startReady starts a run, and returns once its command has said "ready". A busy
// machine can use up a short lease before that; then it starts another.
func (h *host) startReady(script string) *testcluster.Process {
	h.t.Helper()
	p := h.start(script)
	testcluster.Eventually(h.t, "the command to be ready", func(context.Context) error {
		exited := p.Exited()
		if strings.Contains(p.Log(), "ready") {
			return nil
		}
		if exited {
			h.finish(p, 76)
			p = h.start(script)
		}
		return errors.New(p.Log())
	})
	return p
}

// A second run waits for the lock, and looks for the first one's command as soon
// as it is granted.
func testCommandDiesBeforeNextGrant(h *host, flags string, fault func(holder *testcluster.Process)) *testcluster.Process {
	h.t.Helper()
	h.writeRivals()
	holder := h.startReady("exec picket run --ttl 3s " + flags + " job -- ./stubborn")
	fault(holder)
	h.run(0, "picket run job -- ./witness")
	return holder
}

func TestCutOffHolder(t *testing.T) {
	h := newHost(t, 1)
	address, cut := cuttableLink(t, h.node.Listen)
	holder := testCommandDiesBeforeNextGrant(h, "--endpoints "+address, func(*testcluster.Process) { cut() })
	h.wantIn(h.finish(holder, 76), "lost job, so the command was ended: its lease was not renewed in time")
}

func TestRunKilled(t *testing.T) {
	testCommandDiesBeforeNextGrant(newHost(t, 1), "", (*testcluster.Process).Kill)
}

func TestRunStopped(t *testing.T) {
	h := newHost(t, 1)
	holder := testCommandDiesBeforeNextGrant(h, "", (*testcluster.Process).Pause)
	holder.Resume()
	h.finish(holder, 76)
}

func TestMaxHold(t *testing.T) {
	h := newHost(t, 1)
	holder := testCommandDiesBeforeNextGrant(h, "--ttl 1m --max-hold 3s", func(*testcluster.Process) {})
	h.wantIn(h.finish(holder, 76), "it reached its maximum hold")
}

func TestCommandOutlivesItsLock(t *testing.T) {
	h := newHost(t, 1)
	h.writeRivals()
	holder := h.startReady("picket run --ttl 9s job -- ./stubborn")
	h.run(1, "./witness")
	h.revoke(h.await("job", 1, 0))
	output := h.finish(holder, 76)
	h.wantIn(output, "got SIGTERM")
	h.wantIn(output, "revoked")
	h.run(0, "./witness")
}

func TestNestedRunEndsWithTheOuterLock(t *testing.T) {
	h := newHost(t, 1)
	h.writeRivals()
	// The inner run's own grace would keep the command for 20 minutes.
	holder := h.startReady("exec picket run --ttl 3s outer -- picket run --ttl 1h --grace 20m -s inner -- ./stubborn")
	holder.Kill()
	h.run(0, "picket run outer -- ./witness")
}

func TestEarlyRelease(t *testing.T) {
	h := newHost(t, 1)
	const ttl = 4 * time.Second
	h.writeScript("slow", `mkfifo cleaned
		trap 'echo cleaning; read code < cleaned; exit $code' TERM
		sleep 600 & echo ready; wait`)
	holder := h.start("exec picket run --ttl " + ttl.String() + " job -- ./slow")
	holder.WaitLog("ready")
	holder.Signal(syscall.SIGTERM)
	holder.WaitLog("cleaning")
	h.run(75, "picket run -w "+(ttl+ttl/10).String()+" job -- true")
	h.run(0, "echo 7 > cleaned")
	h.finish(holder, 7)
	h.run(0, "picket run -n job -- true")
}

func TestSignalsReachTheCommand(t *testing.T) {
	h := newHost(t, 1)
	h.writeScript("echoes", `trap '' QUIT USR1 USR2 ALRM
		sleep 600 &
		for s in QUIT USR1 USR2 ALRM; do trap "echo got $s" $s; done
		echo ready
		while :; do wait; done`)
	holder := h.start("exec nohup picket run --ttl 1m job -- ./echoes")
	holder.WaitLog("ready")
	holder.Signal(syscall.SIGHUP) // which would end the script, but for nohup
	for name, signal := range map[string]syscall.Signal{"QUIT": syscall.SIGQUIT, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "ALRM": syscall.SIGALRM} {
		holder.Signal(signal)
		holder.WaitLog("got " + name)
	}
	holder.Signal(syscall.SIGTERM)
	h.finish(holder, 128+15)
}

func TestSignalWithdrawsAWaiter(t *testing.T) {
	h := newHost(t, 1)
	h.run(0, "picket acquire --ttl 1h job")
	for _, command := range []string{"run job -- touch ran", "acquire --ttl 1h job"} {
		waiter := h.start("exec picket " + command)
		h.await("job", 1, 1)
		waiter.Signal(syscall.SIGTERM)
		h.finish(waiter, 128+15)
		if view, err := h.node.Lock(t.Context(), "job"); err != nil || view.WaiterCount != 0 {
			t.Errorf("after %s: %+v, %v; want no waiter", command, view, err)
		}
	}
	h.run(1, "test -e ran")
}

// Each command adds one to a file, slowly enough for two at once to lose a count.
func TestRunsExcludeEachOther(t *testing.T) {
	h := newHost(t, 1)
	h.writeScript("count", `read n token < count.txt; sleep 0.02
		[ "$PICKET_TOKEN" -gt "$token" ] && echo $((n+1)) "$PICKET_TOKEN" > count.txt`)
	h.wantIn(h.run(0, `echo 0 0 > count.txt
		for i in 1 2 3 4 5 6 7 8; do picket run --ttl 1m counter -- ./count & done
		wait; read n token < count.txt; echo "count=$n."`), "count=8.")
}

func TestRunOutlastsTheLeader(t *testing.T) {
	h := newHost(t, 3)
	h.run(0, "mkfifo go")
	holder := h.start("picket run --ttl 1m job -- sh -c 'echo ready; cat go'")
	holder.WaitLog("ready")
	next := h.start("picket run job -- true")
	h.await("job", 1, 1)
	h.cluster.Leader().Kill()
	h.run(0, "echo > go")
	if output := h.finish(holder, 0) + h.finish(next, 0); strings.Contains(output, "picket:") {
		t.Errorf("an election should pass unremarked:\n%s", output)
	}
}

func TestCommandThatEndedInTimeKeepsItsCode(t *testing.T) {
	h := newHost(t, 1)
	h.run(0, "mkfifo go")
	holder := h.start("picket run --connect-timeout 2s --ttl 1h job -- sh -c 'echo ready; cat go; exit 3'")
	holder.WaitLog("ready")
	h.node.Kill()
	h.run(0, "echo > go")
	h.wantIn(h.finish(holder, 3), "left to run out")
}

// cuttableLink forwards connections to a node. After cut they stay open, and
// carry nothing either way.
func cuttableLink(t *testing.T, node string) (address string, cut func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	var isCut atomic.Bool
	forward := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(unlessCut{to, &isCut}, from)
	}
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", node)
			if err != nil {
				in.Close()
				continue
			}
			go forward(in, out)
			go forward(out, in)
		}
	}()
	return listener.Addr().String(), func() { isCut.Store(true) }
}

type unlessCut struct {
	w   io.Writer
	cut *atomic.Bool
}

func (u unlessCut) Write(p []byte) (int, error) {
	if u.cut.Load() {
		return len(p), nil
	}
	return u.w.Write(p)
}
