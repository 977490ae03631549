//go:build linux

package cli_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestKeyRotatesUnderARunningJob(t *testing.T) {
	h := newSecureHost(t)
	job := h.startJob("--ttl 12s --api-key-file job.key")
	h.run(0, "cp job.key old.key; picket keys rotate job > new.key")
	testcluster.Eventually(t, "the node to know the new secret", func(context.Context) error {
		return h.command("-c", "picket locks --api-key-file new.key").Run()
	})
	h.run(0, "picket locks --api-key-file old.key")
	h.wantIn(h.run(0, "picket keys list --json"), `"rotating"`)
	h.run(0, "mv new.key job.key; picket keys retire job")
	testcluster.Eventually(t, "the node to refuse the old secret", func(context.Context) error {
		if h.command("-c", "picket locks --api-key-file old.key").Run() == nil {
			return errors.New("it still works")
		}
		return nil
	})
	h.awaitRenewals(job, h.node, 1)
	h.finishJob(job)
	h.await("job", 0, 0)
}

func TestClusterSecretChangesANodeAtATime(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	secretFlags := func(names ...string) (flags []string) {
		for _, name := range names {
			path := filepath.Join(dir, name)
			if err := os.WriteFile(path, []byte(strings.Repeat(name+" secret line\n", 2)), 0o600); err != nil {
				t.Fatal(err)
			}
			flags = append(flags, "--cluster-secret-file", path)
		}
		return flags
	}
	h := hostOf(t, dir, testcluster.Start(t, testcluster.Config{Flags: secretFlags("old")}))
	job := h.startJob("--ttl 12s")
	for _, flags := range [][]string{secretFlags("old", "new"), secretFlags("new")} {
		for _, n := range h.cluster.Nodes {
			n.Terminate()
			n.Flags = slices.Clone(flags)
			n.Start()
			h.cluster.WaitReady()
		}
	}
	h.awaitRenewals(job, h.node, 1)
	h.finishJob(job)

	outsider := h.cluster.Follower()
	outsider.Flags = secretFlags("old")
	outsider.Restart()
	outsider.WaitLog("--cluster-secret-file")
}
