//go:build linux

package cli_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// startJob starts a run of the lock "job", whose command lasts until finishJob.
func (h *host) startJob(flags string) *testcluster.Process {
	h.t.Helper()
	h.run(0, "mkfifo go")
	return h.startReady("exec picket run " + flags + " job -- sh -c 'echo ready; cat go'")
}

func (h *host) finishJob(job *testcluster.Process) {
	h.t.Helper()
	if !job.Exited() {
		h.run(0, "echo > go")
	}
	h.finish(job, 0)
}

// awaitRenewals returns after a node has seen the job's lease restart that many times.
func (h *host) awaitRenewals(job *testcluster.Process, node *testcluster.Node, count int) {
	h.t.Helper()
	last := int64(-1)
	testcluster.Eventually(h.t, "the job to renew", func(ctx context.Context) error {
		if job.Exited() {
			h.finish(job, 0)
		}
		view, err := node.Lock(ctx, "job")
		if err != nil || view.HolderCount != 1 {
			return errors.Join(err, fmt.Errorf("the lock is %+v", view))
		}
		if last >= 0 && view.Holders[0].LeaseMs > last {
			count--
		}
		if last = view.Holders[0].LeaseMs; count > 0 {
			return fmt.Errorf("%d renewals to go", count)
		}
		return nil
	})
}

func TestStrayEndpointGivesNoSecondHolder(t *testing.T) {
	h := newHost(t, 3)
	stray := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	h.run(0, "picket acquire --ttl 1h job")
	followers := h.cluster.Others(h.cluster.Leader())
	// The wait gives the stray time to answer, however busy the machine is.
	waiter := h.start(fmt.Sprintf("exec picket run --endpoints %s,%s,%s job -- echo ran", stray.Listen, followers[0].Listen, followers[1].Listen))
	waiter.WaitLog(stray.Listen)
	h.wantIn(waiter.Log(), "picket: warning: ")
	h.await("job", 1, 1)
	h.run(75, fmt.Sprintf("picket run -n --endpoints %s,%s,%s job -- echo ran", stray.Listen, followers[0].Listen, followers[1].Listen))

	// Only a pin helps if the stray is all that answers, or if it is one of two.
	pin := "PICKET_CLUSTER=" + must.Get(h.node.Status(t.Context())).Cluster
	h.run(75, fmt.Sprintf("%s picket run -n --endpoints %s,%s job -- echo ran", pin, stray.Listen, followers[0].Listen))
	h.wantIn(h.run(69, fmt.Sprintf("%s picket run -n --connect-timeout 2s --endpoints %s job -- echo ran", pin, stray.Listen)), stray.Listen)
	h.run(69, fmt.Sprintf("%s picket status --ready --endpoints %s", pin, stray.Listen))
	if granted := must.Get(stray.Events(t.Context(), "", 0)).Events; len(granted) > 0 {
		t.Errorf("the stray cluster was used: %+v", granted)
	}
}

// newSecureHost has one node with API keys. The file job.key has the key named job.
func newSecureHost(t *testing.T) *host {
	t.Parallel()
	dir := t.TempDir()
	keysFile := filepath.Join(dir, "keys.json")
	admin := must.Get(keys.Add(keysFile, keys.Key{Name: "admin", Role: keys.Admin}))
	h := hostOf(t, dir, testcluster.Start(t, testcluster.Config{Nodes: 1, KeysFile: keysFile, Key: admin}))
	h.env = append(h.env, "PICKET_KEYS_FILE="+keysFile)
	h.run(0, "picket keys add job --role lock > job.key")
	testcluster.Eventually(t, "the node to know the key", func(context.Context) error {
		return h.command("-c", "picket status --api-key-file job.key").Run()
	})
	return h
}

func TestRemovedKeyIsNamedAsTheCause(t *testing.T) {
	h := newSecureHost(t)
	job := h.startJob("--ttl 6s --api-key-file job.key")
	h.run(0, "picket keys remove job")
	output := h.finish(job, 76)
	h.wantIn(output, "lost job")
	h.wantIn(output, "API key")
}

func TestKeyFileIsReadAgain(t *testing.T) {
	h := newSecureHost(t)
	job := h.startJob("--ttl 12s --api-key-file job.key")
	// The key is made again in a copy, so that the node sees one change.
	h.run(0, `cp keys.json next.json; export PICKET_KEYS_FILE=next.json
		picket keys remove job && key=$(picket keys add job --role lock) || exit
		printf '\357\273\277%s\r\n' "$key" > job.key; mv next.json keys.json`)
	h.awaitRenewals(job, h.node, 1)
	testcluster.Eventually(t, "the node to know the new key", func(context.Context) error {
		return h.command("-c", "PICKET_API_KEY_FILE=job.key picket locks").Run()
	})
	h.finishJob(job)
	if strings.Contains(job.Log(), "left to run out") {
		t.Errorf("the release failed: %s", job.Log())
	}
	h.wantIn(h.run(64, "PICKET_API_KEY=x PICKET_API_KEY_FILE=job.key picket locks"), "both set")
	h.run(0, "PICKET_API_KEY=x picket locks --api-key-file job.key")
	h.wantIn(h.run(64, "picket locks --api-key-file missing"), "--api-key-file")
}
