package conformance

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// driver is a running driver program.
type driver struct {
	process *os.Process
	stdin   io.WriteCloser
	logFile string
	exited  chan struct{}

	mu      sync.Mutex
	count   int
	inboxes map[string]chan reply // by the number of a request, or by a handle for its events
}

func startDriver(t *testing.T, command []string, env ...string) *driver {
	d := &driver{logFile: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{}), inboxes: map[string]chan reply{}}
	log := must.Get(os.Create(d.logFile))
	defer log.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stderr = append(append(testcluster.Environ(), "HTTPS_PROXY=", "https_proxy=", "NO_PROXY=", "no_proxy="), env...), log
	d.stdin = must.Get(cmd.StdinPipe())
	stdout := must.Get(cmd.StdoutPipe())
	must.Do(t, cmd.Start())
	d.process = cmd.Process
	go func() {
		defer close(d.exited)
		d.readReplies(stdout)
		_ = cmd.Wait() // the outcome is read from ProcessState
	}()
	// Rule 17: once its clients are closed, nothing keeps a driver alive.
	t.Cleanup(func() {
		d.stdin.Close()
		select {
		case <-d.exited:
		case <-time.After(testcluster.Patience):
			_ = d.process.Kill() // reported below
			<-d.exited
		}
		if !cmd.ProcessState.Success() {
			t.Errorf("the driver did not exit cleanly at the end of its input: %v", cmd.ProcessState)
		}
		if t.Failed() {
			t.Logf("the driver's log:\n%s", d.log())
		}
	})
	return d
}

func (d *driver) readReplies(stdout io.Reader) {
	for lines := json.NewDecoder(stdout); ; {
		var r reply
		if lines.Decode(&r) != nil {
			return
		}
		if r.Event != "" {
			d.inbox(r.Handle) <- r
		} else {
			d.inbox(fmt.Sprint(r.N)) <- r
		}
	}
}

func (d *driver) inbox(name string) chan reply {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.inboxes[name] == nil {
		d.inboxes[name] = make(chan reply, 100)
	}
	return d.inboxes[name]
}

// send returns the channel that gets the request's reply.
func (d *driver) send(r request) <-chan reply {
	d.mu.Lock()
	d.count++
	r.N = d.count
	_ = json.NewEncoder(d.stdin).Encode(r) // await reports a driver that has gone
	d.mu.Unlock()
	return d.inbox(fmt.Sprint(r.N))
}

func (d *driver) await(t *testing.T, what string, inbox <-chan reply) reply {
	t.Helper()
	select {
	case r := <-inbox:
		return r
	case <-d.exited:
		t.Fatalf("the driver exited before %s", what)
	case <-time.After(testcluster.Patience):
		t.Fatalf("waited %v for %s", testcluster.Patience, what)
	}
	return reply{}
}

func (d *driver) log() string { return string(must.Get(os.ReadFile(d.logFile))) }
