package supervise

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// fastRawClock is a variable that makes the shared clock lag, as when NTP slows it.
const fastRawClock = "SUPERVISE_FAST_RAW_CLOCK"

// TestMain lets this program act as the caller and the guard.
func TestMain(m *testing.M) {
	if os.Getenv(fastRawClock) != "" {
		rawNow = func() instant { return 100 * readClock(rawClock) }
	}
	Guard()
	if len(os.Args) > 1 && os.Args[1] == "caller" {
		runAsCaller(os.Args[2], os.Args[3])
	}
	// These tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// runAsCaller runs a script under a lease that it keeps extending. The lease
// is lost when file 3 is closed.
func runAsCaller(lease, script string) {
	ttl, _ := time.ParseDuration(lease)
	ctx, lose := context.WithCancelCause(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(3, "lease"))
		lose(errors.New("revoked"))
	}()
	renewed := func() Lease {
		return Lease{Deadline: time.Now().Add(ttl), Grace: 500 * time.Millisecond, Margin: 500 * time.Millisecond}
	}
	updates := make(chan Lease)
	go func() {
		for range time.Tick(100 * time.Millisecond) {
			updates <- renewed()
		}
	}()
	result, err := Run(ctx, Command{
		Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: os.Environ(),
		Lease: renewed(), Updates: updates, Signals: Notify(),
	})
	if result.Survived {
		fmt.Println("survived")
	}
	fmt.Printf("code %d, cut: %v, error: %v\n", result.Code, result.StopReason, err)
	os.Exit(0)
}

type job struct {
	t      *testing.T
	caller int
	lease  *os.File
	output *bufio.Scanner
}

func startJob(t *testing.T, lease, script string) *job {
	t.Helper()
	return startJobAs(t, syscall.SysProcAttr{}, lease, script)
}

func startJobAs(t *testing.T, attr syscall.SysProcAttr, lease, script string) *job {
	t.Helper()
	output, outputEnd, err1 := os.Pipe()
	leaseEnd, leaseFile, err2 := os.Pipe()
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	defer outputEnd.Close()
	defer leaseEnd.Close()
	cmd := exec.Command("/proc/self/exe", "caller", lease, script)
	cmd.Stdout, cmd.ExtraFiles, cmd.Env = outputEnd, []*os.File{leaseEnd}, testcluster.Environ()
	attr.Setsid, cmd.SysProcAttr = true, &attr
	if err := errors.Join(cmd.Start(), output.SetReadDeadline(time.Now().Add(testcluster.Patience))); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		output.Close()
		leaseFile.Close()
	})
	return &job{t: t, caller: cmd.Process.Pid, lease: leaseFile, output: bufio.NewScanner(output)}
}

func (j *job) line() string {
	j.t.Helper()
	if !j.output.Scan() {
		j.t.Fatalf("the output ended: %v", j.output.Err())
	}
	return j.output.Text()
}

func (j *job) expect(want string) {
	j.t.Helper()
	if got := j.line(); got != want {
		j.t.Fatalf("got %q, want %q", got, want)
	}
}

func (j *job) pid() int {
	j.t.Helper()
	pid, err := strconv.Atoi(j.line())
	if err != nil {
		j.t.Fatal(err)
	}
	return pid
}

func (j *job) signal(s syscall.Signal, pids ...int) {
	j.t.Helper()
	for _, pid := range pids {
		if err := syscall.Kill(pid, s); err != nil {
			j.t.Fatal(err)
		}
	}
}

func alive(pid int) bool {
	p, ok := readProcess(pid)
	return ok && p.state != 'Z'
}

func awaitDeath(t *testing.T, pids ...int) {
	t.Helper()
	testcluster.Eventually(t, "the command to die", func(context.Context) error {
		if slices.ContainsFunc(pids, alive) {
			return errors.New("it lives")
		}
		return nil
	})
}

// ignoresSIGTERM outlives SIGTERM, as does its child. It prints the pids of the guard,
// itself and the child.
const ignoresSIGTERM = `trap '' TERM; sleep 600 & trap 'echo term' TERM
	echo $PPID; echo $$; echo $!; while :; do wait; done`

func TestCommandDiesIfCallerOrGuardFails(t *testing.T) {
	t.Parallel()
	const overdue = "code 137, cut: its lease was about to end, error: <nil>"
	for name, test := range map[string]struct {
		lease string
		fault func(j *job, guard int)
		then  []string // the output, once the caller is continued
	}{
		"lease lost": {"1h", func(j *job, _ int) { j.lease.Close() },
			[]string{"term", "code 137, cut: revoked, error: <nil>"}},
		"caller's group killed": {"1h", func(j *job, _ int) { j.signal(syscall.SIGKILL, -j.caller) },
			[]string{"term"}},
		"caller's group stopped": {"3s", func(j *job, _ int) { j.signal(syscall.SIGSTOP, -j.caller) },
			[]string{"term", overdue}},
		"guard killed": {"1h", func(j *job, guard int) { j.signal(syscall.SIGKILL, guard) },
			[]string{"code 137, cut: the guard process was killed, error: <nil>"}},
		"guard killed, caller stopped": {"1h", func(j *job, guard int) {
			j.signal(syscall.SIGSTOP, j.caller)
			j.signal(syscall.SIGKILL, guard)
		}, []string{"code 137, cut: the guard process was killed, error: <nil>"}},
		"both stopped": {"3s", func(j *job, guard int) { j.signal(syscall.SIGSTOP, j.caller, guard) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := startJob(t, test.lease, ignoresSIGTERM)
			guard, command, child := j.pid(), j.pid(), j.pid()
			j.signal(syscall.SIGUSR2, guard) // which the guard must survive
			awaitArmed(t, guard, 1)
			test.fault(j, guard)
			awaitDeath(t, command, child)
			j.signal(syscall.SIGCONT, j.caller)
			for _, line := range test.then {
				j.expect(line)
			}
		})
	}
}

// awaitArmed waits for the guard to have armed its kill switch for that many groups,
// which can come after the command's first output.
func awaitArmed(t *testing.T, guard, groups int) {
	t.Helper()
	testcluster.Eventually(t, "two asynchronous files a group", func(context.Context) error {
		dir := fmt.Sprintf("/proc/%d/fdinfo/", guard)
		files, err := os.ReadDir(dir)
		armed := 0
		for _, file := range files {
			info, _ := os.ReadFile(dir + file.Name())
			var position, flags int
			if _, err := fmt.Sscanf(string(info), "pos: %d\nflags: %o", &position, &flags); err == nil && flags&syscall.O_ASYNC != 0 {
				armed++
			}
		}
		if armed < 2*groups {
			return errors.Join(err, fmt.Errorf("found %d", armed))
		}
		return nil
	})
}

func TestLeftoversEndAndDaemonsDoNot(t *testing.T) {
	t.Parallel()
	// Each of the three ignores SIGTERM, and prints its pid once it is in place.
	j := startJob(t, "1h", `stay='trap "" TERM; echo $$; exec sleep 600 >&-'
		{ sh -c "$stay" & } | head -1
		{ timeout 600 sh -c "$stay" & } | head -1
		{ setsid sh -c "$stay" & } | head -1
		exit 3`)
	member, descendant, daemon := j.pid(), j.pid(), j.pid()
	defer j.signal(syscall.SIGKILL, daemon)
	j.expect("code 3, cut: <nil>, error: <nil>")
	if alive(member) || alive(descendant) || !alive(daemon) {
		t.Errorf("alive: member %t, other group %t, daemon %t; want the daemon alone", alive(member), alive(descendant), alive(daemon))
	}
}

func TestOtherGroupsDieWithTheGuard(t *testing.T) {
	t.Parallel()
	j := startJob(t, "1h", `echo $PPID; timeout 600 sh -c 'echo $$; exec sleep 600'; exit`)
	guard, descendant := j.pid(), j.pid()
	awaitArmed(t, guard, 2)
	j.signal(syscall.SIGSTOP, j.caller)
	j.signal(syscall.SIGKILL, guard)
	awaitDeath(t, descendant)
}

// The guard is stopped before the descendant starts, so only the caller can find it.
func TestCallerKillsTheGuardsOrphans(t *testing.T) {
	t.Parallel()
	j := startJob(t, "1h", `kill -STOP $PPID; echo $PPID; timeout 600 sh -c 'echo $$; exec sleep 600'; exit`)
	guard, descendant := j.pid(), j.pid()
	j.signal(syscall.SIGKILL, guard)
	j.expect("code 137, cut: the guard process was killed, error: <nil>")
	if alive(descendant) {
		t.Error("Run returned while a descendant was alive")
	}
}

func TestCommandThatCannotBeKilledIsReported(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		testcluster.Missing(t, "root, to run processes as two other users", "run it as root")
	}
	testcluster.Require(t, "setpriv", "apt-get install util-linux")
	j := startJobAs(t, syscall.SysProcAttr{
		Credential: &syscall.Credential{Uid: 65534, Gid: 65534}, AmbientCaps: []uintptr{unix.CAP_SETUID},
	}, "3s", `exec setpriv --reuid 65533 sh -c 'echo $$; exec sleep 600'`)
	defer j.signal(syscall.SIGKILL, j.pid())
	j.lease.Close()
	j.expect("survived")
}

// The lease is five minutes by the shared clock, and three seconds by the raw one.
func TestGuardFollowsTheRawClock(t *testing.T) {
	t.Setenv(fastRawClock, "yes")
	j := startJob(t, "5m", `echo $$; exec sleep 600`)
	command := j.pid()
	j.signal(syscall.SIGSTOP, j.caller)
	awaitDeath(t, command)
}

func TestLeaseTooShortStartsNothing(t *testing.T) {
	t.Parallel()
	startJob(t, "900ms", "echo started").expect("code 0, cut: its lease was about to end, error: <nil>")
}

func TestFind(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/plain", nil, 0o644); err != nil {
		t.Fatal(err)
	}
	for name, code := range map[string]int{"no-such-program": 127, dir + "/missing": 127, dir + "/plain": 126, dir: 126} {
		_, err := Find(name)
		if failed, ok := errors.AsType[*StartError](err); !ok || failed.Code != code || !strings.Contains(failed.Message, name) {
			t.Errorf("Find(%q) = %#v, want code %d", name, err, code)
		}
	}
}
