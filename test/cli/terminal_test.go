//go:build linux

package cli_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

const (
	ctrlC  = "\x03"
	ctrlZ  = "\x1a"
	prompt = "prompt> "
)

// screen is a terminal on which a shell runs.
type screen struct {
	t      *testing.T
	master *os.File
	log    string // the file of all that it has shown
	seen   int    // how much of that expect has passed
}

func (h *host) openScreen(shellArgs ...string) *screen {
	h.t.Helper()
	cmd := h.command(shellArgs...)
	cmd.Env = append(cmd.Env, "PS1="+prompt, "ENV=")
	log, err := os.Create(filepath.Join(h.t.TempDir(), "screen"))
	if err != nil {
		h.t.Fatal(err)
	}
	master, err := pty.Start(cmd)
	if err != nil {
		h.t.Fatal(err)
	}
	go func() { _, _ = io.Copy(log, master) }()
	h.t.Cleanup(func() {
		_ = cmd.Process.Kill() // the kernel hangs up on the rest
		_ = cmd.Wait()
		master.Close()
		log.Close()
	})
	return &screen{t: h.t, master: master, log: log.Name()}
}

func (s *screen) press(keys string) {
	s.t.Helper()
	if _, err := s.master.WriteString(keys); err != nil {
		s.t.Fatal(err)
	}
}

// expect waits for each text in turn, and returns what came before the last.
func (s *screen) expect(texts ...string) (before string) {
	s.t.Helper()
	for _, text := range texts {
		testcluster.Eventually(s.t, text, func(context.Context) error {
			shown, err := os.ReadFile(s.log)
			var found bool
			if before, _, found = strings.Cut(string(shown[s.seen:]), text); !found {
				return errors.Join(err, errors.New("the screen has:\n"+string(shown)))
			}
			s.seen += len(before) + len(text)
			return nil
		})
	}
	return before
}

// enter types a line at the shell's next prompt.
func (s *screen) enter(line string) {
	s.t.Helper()
	s.expect(prompt)
	s.press(line + "\n")
}

func (s *screen) wantStatus(code string) {
	s.t.Helper()
	s.enter("echo status=$?")
	s.expect("status=" + code + "\r\n")
}

// newShell starts an interactive shell. Its script ask greets two names.
func newShell(t *testing.T) (*host, *screen) {
	h := newHost(t, 1)
	h.writeScript("ask", `for n in 1 2; do echo "name $n?"; read name; echo "hello $name"; done`)
	return h, h.openScreen("-i")
}

func (s *screen) answer(n, name string) {
	s.t.Helper()
	s.expect("name " + n + "?")
	s.press(name + "\n")
	s.expect("hello " + name)
}

func TestCommandReadsTheTerminal(t *testing.T) {
	h, s := newShell(t)
	h.writeScript("twice", "picket run --ttl 1m job -- ./ask; ./ask")
	for line, asks := range map[string]int{
		"picket run --ttl 1m job -- ./ask":                                  1,
		"picket run --ttl 1m job -- ./ask | cat":                            1,
		"echo | picket run --ttl 1m job -- sh -c './ask < /dev/tty'":        1,
		"picket run --ttl 1m outer -- picket run --ttl 1m inner -- ./ask":   1,
		"picket run --ttl 1m job -- sleep 600 | (./ask < /dev/tty; kill 0)": 1, // the pager keeps the terminal
		"./twice": 2, // the script gets it back
	} {
		s.enter(line)
		for range asks {
			s.answer("1", "ada")
			s.answer("2", "grace")
		}
	}
	s.expect(prompt)
}

func TestCtrlZSuspendsTheJob(t *testing.T) {
	_, s := newShell(t)
	for _, tail := range []string{"", " | cat"} {
		s.enter("picket run --ttl 1m job -- ./ask" + tail)
		s.answer("1", "ada")
		s.expect("name 2?")
		s.press(ctrlZ)
		s.enter("fg\ngrace")
		s.expect("hello grace")
		s.wantStatus("0")
	}
}

func TestCtrlZReachesACommandWithoutTheTerminal(t *testing.T) {
	h, s := newShell(t)
	s.enter("picket run --ttl 1m job -- sh -c 'echo $$ > pid; echo sleep\"\"ing; exec sleep 600' < /dev/null")
	s.expect("sleeping")
	s.press(ctrlZ)
	s.enter("grep State /proc/$(cat pid)/status")
	s.expect("T (stopped)")
	s.enter("kill %1; fg")
	h.await("job", 0, 0)
}

func TestSuspendedJobLosesItsLock(t *testing.T) {
	h, s := newShell(t)
	s.enter("picket run --ttl 3s job -- ./ask")
	s.expect("name 1?")
	s.press(ctrlZ)
	h.await("job", 0, 0)
	s.enter("fg")
	s.expect("lost job")
	s.wantStatus("76")
}

func TestBackgroundJobWaitsForTheTerminal(t *testing.T) {
	_, s := newShell(t)
	s.enter("picket run --ttl 1m job -- ./ask & until grep -q '^State:.T' /proc/$!/status; do sleep 0.05; done; echo \"is\" stopped; fg")
	s.expect("is stopped")
	s.press("ada\n")
	s.expect("hello ada")
	s.answer("2", "grace")
	s.wantStatus("0")
}

// bash goes on with a script unless the program died of the interrupt.
func TestCtrlCEndsTheCallingScript(t *testing.T) {
	h, s := newShell(t)
	testcluster.Require(t, "bash", "apt-get install bash")
	h.run(0, "picket acquire --ttl 1h taken")
	for step, sign := range map[string]string{
		"picket run --ttl 1h job -- ./ask":                                             "name 1?",
		`picket run --ttl 1h job -- sh -c "echo $((6*7))s; exec sleep 600" </dev/null`: "42s",
		"picket acquire --ttl 1h taken":                                                "in the queue",
	} {
		s.enter("bash -c '" + step + "; touch went-on; exit'")
		s.expect(sign)
		s.press(ctrlC)
		s.wantStatus("130")
		h.run(0, "test ! -e went-on && picket run -n job -- true")
	}
}

// With no job control, as under ssh -t or docker run -t, nobody could type fg.
func TestCtrlZWithNoShellChangesNothing(t *testing.T) {
	h := newHost(t, 1)
	s := h.openScreen("-c", `exec picket run --ttl 1m job -- sh -c 'trap "echo continued; exit" CONT; echo ready; read line'`)
	s.expect("ready")
	s.press(ctrlZ)
	s.expect("continued")
}

func TestWaiterIsToldItsPlace(t *testing.T) {
	h, s := newShell(t)
	h.run(0, "picket acquire --ttl 1h --label 'ci 811' job")
	ahead := h.start("exec picket run job -- true")
	h.await("job", 1, 1)
	s.enter("picket run job -- true")
	s.expect("waiting for job, held by ci 811; number 2 in the queue")
	ahead.Terminate()
	s.expect("number 1 in the queue")
	s.press(ctrlC)
	s.wantStatus("130")
	if log := ahead.Log(); log != "" {
		t.Errorf("with no terminal a waiter should be silent, not say %q", log)
	}
}
