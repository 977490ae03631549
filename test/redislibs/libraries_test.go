//go:build slow

package redislibs

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/picketlock/picket/internal/testing/sdkbuild"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// buildPython returns a copy of the folder python, and an interpreter that has redis-py.
func buildPython(t *testing.T) (dir, python string) {
	version := sdkbuild.RequirePython(t)
	dir = sdkbuild.BuildFolder(t, "test/redislibs/python", "# for Python "+version+`
		python3 -m venv .venv
		.venv/bin/pip install --quiet -r requirements.txt`)
	return dir, filepath.Join(dir, ".venv", "bin", "python")
}

func buildNode(t *testing.T) (dir string) {
	testcluster.Require(t, "node", "apt-get install nodejs")
	testcluster.Require(t, "npm", "apt-get install npm")
	return sdkbuild.BuildFolder(t, "test/redislibs/node", "npm ci --no-audit --no-fund --prefer-offline")
}

func buildRedsync(t *testing.T) (dir string) {
	return sdkbuild.BuildFolder(t, "test/redislibs/redsync", "go build -o redsync .")
}

func TestSlowPythonGoAndNodeLibraries(t *testing.T) {
	pythonDir, python := buildPython(t)
	commands := map[string][]string{
		"redis-py":         {python, filepath.Join(pythonDir, "with_threads.py")},
		"redis-py-asyncio": {python, filepath.Join(pythonDir, "with_asyncio.py")},
		"redsync":          {filepath.Join(buildRedsync(t), "redsync")},
		"redlock":          {"node", filepath.Join(buildNode(t), "counter.js")},
	}
	r := newRun(t, testcluster.Config{})
	for name, command := range commands {
		r.start(program{name: name, command: command})
		r.start(program{name: name + "-by-sentinel", command: command, sentinel: true})
	}
	for _, c := range r.counters {
		wantExtendedLease(r, c.lock)
	}
	r.injectFaults()
	r.finish()
	for _, c := range r.counters {
		if c.validated.Load() == 0 {
			t.Errorf("no token of %s was validated", c.lock)
		}
	}
}

// wantExtendedLease waits to see a key with more time left than it was created with.
func wantExtendedLease(r *run, lock string) {
	testcluster.Eventually(r.t, "an extended lease on "+lock, func(ctx context.Context) error {
		view, err := r.picket.Inspect(ctx, lock)
		if err == nil && (len(view.Holders) != 1 || !view.Holders[0].Redis || view.Holders[0].LeaseMs < lease.Milliseconds()*2/3) {
			return fmt.Errorf("its holders are %+v", view.Holders)
		}
		return err
	})
}

// The fault planted here is a library whose lock has another name than the native
// caller's, so that the two do not exclude each other.
func TestSlowCounterCatchesTwoHolders(t *testing.T) {
	cmd := exec.Command(filepath.Join(buildRedsync(t), "redsync"))
	r := newRun(t, testcluster.Config{})
	cmd.Env = append(testcluster.Environ(), "no_proxy=*", fmt.Sprint("LEASE_MS=", lease.Milliseconds()),
		"REDIS_ADDRESS="+r.balancer, "LOCK=one", "COUNTER_URL="+r.startCounter("another", true))
	testcluster.Spawn(t, "redsync", cmd)
	c := r.counters[0]
	testcluster.Eventually(t, "increments to overlap", func(context.Context) error {
		// Read in this order, increments that do not overlap never outnumber the value.
		if made := c.byLibrary.Load() + c.byNative.Load(); made <= c.value.Load() {
			return fmt.Errorf("none of %d has", made)
		}
		return nil
	})
	r.stop()
	if err := c.check(); !errors.Is(err, errLostIncrement) || !errors.Is(err, errInvalidToken) {
		t.Errorf("the check gave %v, want a lost increment and a token that is not valid", err)
	}
}
