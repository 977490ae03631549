package test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// picket runs the program in a folder of its own, which is also its TMPDIR.
func picket(t *testing.T, args ...string) (p *testcluster.Process, dir string) {
	cmd := exec.Command(testcluster.Binary(t), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(testcluster.Environ(), "TMPDIR="+cmd.Dir)
	return testcluster.Spawn(t, "picket "+args[0], cmd), cmd.Dir
}

func TestStartUpErrorsNameTheFlag(t *testing.T) {
	t.Parallel()
	running := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	free, ports := testcluster.Address(t), testcluster.Ports(t, 3)
	taken, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", ports+1))
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	// Permissions do not stop root, but nobody can make a folder inside a file.
	unwritable := filepath.Join(running.DataDir, "node.json", "data")
	peers := func(list string) []string { return []string{"serve", "--listen", free, "--peers", list} }

	for name, c := range map[string]struct {
		flag string
		args []string
	}{
		"port in use":           {"--listen", []string{"serve", "--listen", running.Listen}},
		"no port":               {"--listen", []string{"serve", "--listen", "localhost"}},
		"folder in use":         {"--data-dir", []string{"serve", "--listen", free, "--data-dir", running.DataDir}},
		"folder unwritable":     {"--data-dir", []string{"serve", "--listen", free, "--data-dir", unwritable}},
		"peers without names":   {"--peers", peers(free)},
		"peer without a port":   {"--peers", peers("n1=127.0.0.1")},
		"peers without itself":  {"--peers", peers("n2=" + free)},
		"peers empty":           {"--peers", peers("")},
		"peer named twice":      {"--peers", peers(fmt.Sprintf("n1=%s,n1=127.0.0.1:%d,n3=127.0.0.1:%d", free, ports, ports+2))},
		"peers at one address":  {"--peers", peers(fmt.Sprintf("n1=%s,n2=%[1]s,n3=127.0.0.1:%d", free, ports))},
		"keys file empty":       {"--keys-file", []string{"serve", "--listen", free, "--keys-file", ""}},
		"certificate empty":     {"--tls-cert", []string{"serve", "--listen", free, "--tls-cert", "", "--tls-key", ""}},
		"dev port in use":       {"--port", []string{"dev", "--port", strconv.Itoa(ports)}},
		"dev with two nodes":    {"--nodes", []string{"dev", "--port", "0", "--nodes", "2"}},
		"dev folder in use":     {"--data-dir", []string{"dev", "--port", "0", "--data-dir", filepath.Dir(running.DataDir)}},
		"dev folder unwritable": {"--data-dir", []string{"dev", "--port", "0", "--data-dir", unwritable}},
	} {
		t.Run(name, func(t *testing.T) {
			p, _ := picket(t, c.args...)
			if code, out := p.Wait(), p.Log(); code <= 0 || strings.Count(out, "\n") != 1 || !strings.Contains(out, c.flag) {
				t.Errorf("want a failure in one line that names %s", c.flag)
			}
		})
	}
	t.Run("peers empty in the environment", func(t *testing.T) {
		cmd := exec.Command(testcluster.Binary(t), "serve", "--listen", free, "--data-dir", t.TempDir())
		cmd.Env = append(testcluster.Environ(), "PICKET_PEERS=")
		if p := testcluster.Spawn(t, "picket serve", cmd); p.Wait() <= 0 || !strings.Contains(p.Log(), "PICKET_PEERS") {
			t.Error("want a failure that names PICKET_PEERS")
		}
	})
	u := newUser(t, running)
	u.validates("a", u.hold("a", "the running node is unharmed", terms{}), api.Exclusive)
	if log := running.Log(); strings.Count(log, "\n") > 5 || strings.Count(log, "\n") != strings.Count(log, "level=INFO") {
		t.Error("the log of a healthy node is not quiet")
	}
}

// startDev returns a running picket dev, and its nodes.
func startDev(t *testing.T, port int, flags ...string) (dev *testcluster.Process, dir string, nodes []*testcluster.Node) {
	dev, dir = picket(t, append([]string{"dev", "--port", strconv.Itoa(port)}, flags...)...)
	dev.WaitLog("Ctrl-C")
	for i := range 3 {
		address := fmt.Sprint("127.0.0.1:", port+i)
		if !strings.Contains(dev.Log(), address) {
			t.Fatalf("dev does not print %s", address)
		}
		nodes = append(nodes, &testcluster.Node{Caller: testcluster.NewCaller(t, address, nil)})
	}
	return dev, dir, nodes
}

func interrupt(t *testing.T, dev *testcluster.Process) {
	t.Helper()
	if dev.Signal(os.Interrupt); dev.Wait() != 0 {
		t.Fatalf("after Ctrl-C dev exited with %d", dev.Wait())
	}
}

func TestDevRunsUntilCtrlC(t *testing.T) {
	t.Parallel()
	testcluster.Require(t, "curl", "apt-get install curl")
	dev, dir, nodes := startDev(t, testcluster.Ports(t, 3))
	paste := exec.Command("sh", "-c", regexp.MustCompile(`curl .*`).FindString(dev.Log()))
	paste.Env = append(testcluster.Environ(), "no_proxy=*")
	if out, err := paste.Output(); err != nil || !strings.Contains(string(out), `"token":`) {
		t.Fatalf("the line to paste gave %s, %v", out, err)
	}
	u := newUser(t, nodes...)
	u.prefix = ""
	u.queue("deploy", "a wait must not hold up the exit", terms{})
	u.stream("")

	interrupt(t, dev)
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("dev left %v behind (%v)", left, err)
	}
}

func TestDevKeepsItsDataDir(t *testing.T) {
	t.Parallel()
	port, data := testcluster.Ports(t, 3), t.TempDir()
	dev, _, nodes := startDev(t, port, "--data-dir", data)
	u := newUser(t, nodes...)
	grant := u.hold("a", "A", terms{})
	interrupt(t, dev)
	startDev(t, port, "--data-dir", data)
	u.validates("a", grant, api.Exclusive)
}
