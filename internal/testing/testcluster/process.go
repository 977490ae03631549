package testcluster

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const (
	crashPattern  = `(?m)^(WARNING: DATA RACE|panic: |fatal error: )|http2?: panic serving`
	shownLogBytes = 8 << 10
)

// Process is a program that ends with the test at the latest.
type Process struct {
	t       testing.TB
	name    string
	cmd     *exec.Cmd
	logFile string
	exited  chan struct{}
	halted  atomic.Bool // the test has paused or ended it
}

// Environ returns this process's environment without the PICKET_ variables,
// so that a developer's own settings cannot reach a program under test.
func Environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PICKET_") })
	// The race detector would otherwise sleep for a second at each exit.
	return append(env, "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
}

// Spawn starts cmd and keeps its output. A nil cmd.Env means Environ. The name
// is for messages.
func Spawn(t testing.TB, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, name: name, cmd: cmd, logFile: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logFile)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, dieWithParent()
	if cmd.Env == nil {
		cmd.Env = Environ()
	}
	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		t.Fatalf("start %s: %v", name, err)
	}
	t.Cleanup(p.finish)
	return p
}

func (p *Process) run(started chan<- error) {
	// Linux sends the parent-death signal when the thread that forked ends, so
	// that thread is kept for as long as the child lives.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.exited)
	err := p.cmd.Start()
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // the outcome is read from ProcessState
	}
}

func (p *Process) finish() {
	p.Kill()
	log := p.Log()
	if at := regexp.MustCompile(crashPattern).FindStringIndex(log); at != nil {
		p.t.Errorf("%s crashed or has a data race:\n%s", p.name, log[at[0]:min(len(log), at[0]+shownLogBytes)])
	} else if p.t.Failed() {
		p.t.Logf("output of %s (pid %d, %v):\n%s", p.name, p.PID(), p.cmd.ProcessState, log[max(0, len(log)-shownLogBytes):])
	}
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns what the process has written to stdout and stderr so far.
func (p *Process) Log() string {
	p.t.Helper()
	data, err := os.ReadFile(p.logFile)
	if err != nil {
		p.t.Error(err)
	}
	return string(data)
}

// WaitLog waits until the process has written text.
func (p *Process) WaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, p.name+" to write "+text, func(context.Context) error {
		exited := p.Exited()
		if strings.Contains(p.Log(), text) {
			return nil
		}
		if exited {
			p.t.Fatalf("%s exited without writing %q", p.name, text)
		}
		return errors.New("it has not")
	})
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Halted reports whether the test has paused or ended the process.
func (p *Process) Halted() bool { return p.halted.Load() }

// Wait waits for the process to end, and returns its exit code, or -1 if a
// signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s is still running after %v", p.name, Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Errorf("send %v to %s: %v", signal, p.name, err)
	}
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	p.t.Helper()
	p.halted.Store(true)
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Terminate sends SIGTERM and returns the result of Wait.
func (p *Process) Terminate() int {
	p.t.Helper()
	p.halted.Store(true)
	p.Signal(syscall.SIGTERM)
	p.Signal(syscall.SIGCONT)
	return p.Wait()
}

// Pause sends SIGSTOP. The process's port goes on accepting connections, and
// answers none.
func (p *Process) Pause() {
	p.t.Helper()
	p.halted.Store(true)
	p.Signal(syscall.SIGSTOP)
	awaitStop(p.PID())
}

// Resume undoes Pause.
func (p *Process) Resume() {
	p.t.Helper()
	p.Signal(syscall.SIGCONT)
	p.halted.Store(false)
}
