//go:build slow

package ops

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// project is the repository's Compose files, under a name and on ports of the
// test's own.
type project struct {
	shell
	name    string
	program []string
	nodes   map[string]*testcluster.Caller
}

func newProject(t *testing.T) *project {
	if exec.Command("docker", "info").Run() != nil {
		t.Skip("no Docker engine answers, so the Compose run is skipped")
	}
	p := &project{
		shell: shell{t: t, dir: checkout}, name: "picket-test-" + strings.ToLower(rand.Text()[:8]),
		program: composeProgram(t), nodes: map[string]*testcluster.Caller{},
	}
	p.env = []string{
		"COMPOSE_PROJECT_NAME=" + p.name, "COMPOSE_FILE=docker-compose.yml", "COMPOSE_HTTP_TIMEOUT=300",
		"PICKET_VERSION=" + testTag, "PICKET_BUILDER=" + builderImage(t, p.name),
	}
	for i := 1; i <= 5; i++ {
		port := testcluster.Ports(t, 1)
		p.env = append(p.env, fmt.Sprintf("PICKET_N%d_PORT=%d", i, port))
		p.nodes[fmt.Sprint("n", i)] = testcluster.NewCaller(t, fmt.Sprint("127.0.0.1:", port), nil)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(p.compose("logs", "--no-color", "--tail", "30"))
		}
		p.compose("down", "--volumes", "--rmi", "local", "--timeout", "1")
	})
	return p
}

func (p *project) compose(args ...string) string {
	p.t.Helper()
	return p.run(p.program[0], slices.Concat(p.program[1:], args)...)
}

func (p *project) container(node string) string { return p.compose("ps", "-q", node) }

func (p *project) inspect(container, format string) string {
	return p.run("docker", "inspect", "--format", format, container)
}

func (p *project) address(container string) string {
	return p.inspect(container, "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}")
}

func (p *project) waitHealth(container, want string) {
	p.t.Helper()
	testcluster.Eventually(p.t, "a container to be "+want, func(context.Context) error {
		if got := p.inspect(container, "{{.State.Health.Status}}"); got != want {
			return fmt.Errorf("it is %s", got)
		}
		return nil
	})
}

func TestSlowCompose(t *testing.T) {
	p := newProject(t)
	p.compose("up", "-d", "--build")
	network := p.name + "_default"
	for _, node := range []string{"n1", "n2", "n3"} {
		p.waitHealth(p.container(node), "healthy")
	}
	n1 := p.container("n1")
	wantText(t, p.inspect(n1, "user {{.Config.User}} on {{range .NetworkSettings.Ports}}{{range .}}{{.HostIp}};{{end}}{{end}}."), "user 65532:65532 on 127.0.0.1;.")
	wantText(t, p.run("docker", "exec", n1, "picket", "status"), testTag, "1 more failure")
	wantBrowserShutOut(t, p.nodes["n1"])

	// The client knows only the host's ports: n1, n2 and n3 do not resolve here.
	c := newClient(t, p.nodes["n1"].URL, p.nodes["n2"].URL, p.nodes["n3"].URL)
	held := heldLock{t, c, must(c.TryLock(t.Context(), "held"))}
	leader := func(voters int) string { return waitVoters(t, p.nodes["n1"], voters).Leader }

	t.Log("kill the leader")
	victim := p.container(leader(3))
	p.run("docker", "kill", victim)
	held.wantIntact()
	p.run("docker", "start", victim)

	t.Log("cut the leader off")
	name := leader(3)
	victim = p.container(name)
	p.run("docker", "network", "disconnect", network, victim)
	held.wantIntact()
	p.waitHealth(victim, "unhealthy")
	p.run("docker", "network", "connect", "--alias", name, network, victim)
	p.waitHealth(victim, "healthy")
	leader(3)

	t.Log("make n3 again at another address")
	victim = p.container("n3")
	before, image := p.address(victim), p.inspect(victim, "{{.Image}}")
	p.compose("rm", "--stop", "--force", "n3")
	// Docker hands out the lowest free address, so a bystander takes the old one.
	bystander := p.run("docker", "run", "-d", "--network", network, image)
	t.Cleanup(func() { p.run("docker", "rm", "--force", "--volumes", bystander) })
	p.compose("up", "-d", "n3")
	if after := p.address(p.container("n3")); after == before {
		t.Fatalf("n3 came back at its old address, %s", after)
	}
	leader(3)
	p.compose("stop", "n2") // n3 must now count towards the quorum
	held.wantIntact()

	t.Log("stop all, and start five")
	p.compose("stop")
	p.env = append(p.env, fiveNodes)
	p.compose("up", "-d")
	if got := waitVoters(t, p.nodes["n5"], 5); got.FailureTolerance != 2 {
		t.Errorf("five nodes can take %d failures", got.FailureTolerance)
	}
	held.wantIntact()
	check(t, c.Close())
}

// heldLock is a lock that a client keeps through every fault.
type heldLock struct {
	t      *testing.T
	client *client.Client
	lock   *client.Lock
}

func (h heldLock) wantIntact() {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.t.Context(), testcluster.Patience)
	defer cancel()
	other, err := h.client.Lock(ctx, "other")
	check(h.t, err)
	check(h.t, other.Unlock(ctx))
	_, err = h.client.Validate(ctx, "held", h.lock.Token())
	check(h.t, errors.Join(err, context.Cause(h.lock.Context())))
	if _, err := h.client.TryLock(ctx, "held"); !errors.Is(err, client.ErrBusy) || other.Token() <= h.lock.Token() {
		h.t.Fatalf("a rival got %v, and token %d follows %d", err, other.Token(), h.lock.Token())
	}
}
