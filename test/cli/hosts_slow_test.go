//go:build linux && slow

package cli_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestSlowRunOutlastsEveryMember(t *testing.T) {
	h := newHost(t, 3)
	job := h.startJob("")
	var newest *testcluster.Node
	for _, old := range h.cluster.Nodes[:3] {
		newest = h.cluster.Add()
		newest.WaitReady()
		testcluster.Eventually(t, "the removal of "+old.Name, func(context.Context) error {
			return h.command("-c", "export PICKET_ENDPOINTS="+newest.Listen+"; picket member remove "+old.Name+"; ! picket member list | grep "+old.Name).Run()
		})
		old.Terminate()
		h.awaitRenewals(job, newest, 1)
	}
	h.awaitRenewals(job, newest, 3)
	h.finishJob(job)
}

// newTLSHost has three nodes with the certificate in old/, and another CA's in new/.
// The nodes and the command line all trust ca.crt, and the test trusts both CAs.
func newTLSHost(t *testing.T) *host {
	t.Parallel()
	testcluster.Require(t, "openssl", "apt-get install openssl")
	cluster := testcluster.New(t, testcluster.Config{})
	h := hostOf(t, t.TempDir(), cluster)
	recipe := strings.Join(testcluster.Recipe(t, "../../docs/deploy.md", "Keys and certificates", 2), "")
	h.run(0, "set -e; NAMES=IP:127.0.0.1; for ca in old new; do (mkdir $ca; cd $ca\n"+recipe+") done; cp old/ca.crt old/tls.* .")
	roots := x509.NewCertPool()
	for _, ca := range []string{"old", "new"} {
		roots.AppendCertsFromPEM(must.Get(os.ReadFile(filepath.Join(h.dir, ca, "ca.crt"))))
	}
	for _, n := range cluster.Nodes {
		n.Flags = append(n.Flags, "--tls-cert", h.dir+"/tls.crt", "--tls-key", h.dir+"/tls.key", "--ca-file", h.dir+"/ca.crt")
		n.Caller = testcluster.NewCaller(t, n.Listen, &tls.Config{RootCAs: roots})
		n.Start()
	}
	cluster.WaitReady()
	h.env = append(h.env, "PICKET_ENDPOINTS="+strings.Join(cluster.Endpoints(), ","), "PICKET_CA_FILE=ca.crt")
	return h
}

// changeCA follows the steps in docs/security.md, and then restarts each node, so
// that every connection has to check the new certificate.
func (h *host) changeCA() {
	h.run(0, "cat old/ca.crt new/ca.crt > both; mv both ca.crt; cp new/tls.* .")
	for _, n := range h.cluster.Nodes {
		testcluster.Eventually(h.t, n.Name+" to serve the new certificate", func(context.Context) error {
			return h.command("-c", "picket status --ready --ca-file new/ca.crt --endpoints "+n.Listen).Run()
		})
	}
	h.run(0, "cp new/ca.crt next; mv next ca.crt")
	for _, n := range h.cluster.Nodes {
		n.Terminate()
		n.Start()
		testcluster.Eventually(h.t, n.Name+" to be ready", func(ctx context.Context) error {
			return n.Do(ctx, http.MethodGet, "/readyz", nil, nil)
		})
	}
}

func TestSlowRunOutlastsAChangeOfCA(t *testing.T) {
	h := newTLSHost(t)
	job := h.startJob("")
	h.changeCA()
	h.awaitRenewals(job, h.node, 3)
	h.finishJob(job)
}

func TestSlowUntrustedCertificateIsNamedAsTheCause(t *testing.T) {
	h := newTLSHost(t)
	job := h.startJob("--ca-file old/ca.crt")
	h.changeCA()
	_, message, _ := strings.Cut(h.finish(job, 76), "lost job")
	h.wantIn(message, "certificate")
}

// With its first grace period of 5 s, run would stop the command before a 4 s lease began.
func TestSlowRunFollowsAShorterTTL(t *testing.T) {
	h := newHost(t, 1)
	h.run(0, `picket run --ttl 15s --grace 5s job -- sh -c 'picket renew --ttl 4s "$PICKET_ID" && sleep 18'`)
}

// chrony slews a clock by up to 8.3%. A leader that followed its monotonic clock would
// end this lease 2.3 s early, while the cut-off holder's command was still running.
func TestSlowSlewedLeaderClockGivesNoOverlap(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rate := filepath.Join(dir, "rate")
	must.Do(t, os.WriteFile(rate, []byte("1.083"), 0o600))
	cluster := testcluster.New(t, testcluster.Config{Nodes: 1, Binary: testcluster.FailpointBinary(t)})
	cluster.Nodes[0].Env = []string{"PICKET_CLOCK_SLEW_FILE=" + rate}
	cluster.Nodes[0].Start()
	cluster.WaitReady()
	h := hostOf(t, dir, cluster)
	address, cut := cuttableLink(t, h.node.Listen)
	holder := testCommandDiesBeforeNextGrant(h, "--ttl 30s --endpoints "+address, func(*testcluster.Process) { cut() })
	h.finish(holder, 76)
}
