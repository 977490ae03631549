package ops

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// site is three nodes that run with a deployment's own variables, and with the
// keys and certificates that docs/deploy.md says how to make.
type site struct {
	shell
	issue   string // the recipe for a certificate
	callers []*testcluster.Caller
	starts  []func() *testcluster.Process
	nodes   []*testcluster.Process
}

// newSite changes only what one machine must: the folders, the port, and where
// the peers' names lead, which is to loopback with no lookup.
func newSite(t *testing.T, settings map[string]string, args []string, hosts string) *site {
	testcluster.Require(t, "openssl", "apt-get install openssl")
	steps := testcluster.Recipe(t, checkout+"/docs/deploy.md", "Keys and certificates", 2)
	s := &site{shell: terminal(t, "NAMES="+hosts), issue: steps[1]}
	s.run("sh", "-ec", steps[0]+steps[1])
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(readFile(s.dir, "ca.crt")))

	var env, dial []string
	for name, value := range settings {
		if strings.HasPrefix(value, "/etc/picket/") {
			value = filepath.Base(value)
		}
		env = append(env, name+"="+value)
	}
	for peer := range strings.SplitSeq(settings["PICKET_PEERS"], ",") {
		name, address, _ := strings.Cut(peer, "=")
		local := testcluster.Address(t)
		dial = append(dial, name+"="+local)
		host, _, _ := net.SplitHostPort(address)
		caller := testcluster.NewCaller(t, local, &tls.Config{RootCAs: roots, ServerName: host})
		s.callers = append(s.callers, caller.WithKey(strings.TrimSpace(readFile(s.dir, "admin.key"))))
		s.starts = append(s.starts, func() *testcluster.Process {
			cmd := s.command(testcluster.Binary(t), args...)
			cmd.Env = append(append(cmd.Env, env...), "PICKET_NAME="+name, "PICKET_DATA_DIR="+name, "PICKET_DIAL="+strings.Join(dial, ","),
				"PICKET_LISTEN="+strings.Replace(settings["PICKET_LISTEN"], "7400", strings.TrimPrefix(local, "127.0.0.1:"), 1))
			return testcluster.Spawn(t, name, cmd)
		})
	}
	for _, start := range s.starts {
		s.nodes = append(s.nodes, start())
	}
	waitVoters(t, s.callers[0], 3)
	return s
}

// documentedNames returns the value that docs/deploy.md gives NAMES in a section.
func documentedNames(heading string) string {
	_, section, _ := strings.Cut(readFile(checkout, "docs/deploy.md"), "## "+heading+"\n")
	return regexp.MustCompile("NAMES=([^\\s`]+)").FindStringSubmatch(section)[1]
}

func systemdSite(t *testing.T) *site {
	settings := map[string]string{}
	for _, line := range regexp.MustCompile(`(?m)^(\w+)=(.*)$`).FindAllStringSubmatch(readFile(checkout, "deploy/systemd/picket.env"), -1) {
		settings[line[1]] = line[2]
	}
	command := regexp.MustCompile(`(?m)^ExecStart=(.*)$`).FindStringSubmatch(readFile(checkout, "deploy/systemd/picket.service"))[1]
	return newSite(t, settings, strings.Fields(command)[1:], documentedNames("systemd"))
}

func TestSystemdUnitVerifies(t *testing.T) {
	t.Parallel()
	analyze := testcluster.Require(t, "systemd-analyze", "apt-get install systemd")
	unit := strings.Replace(readFile(checkout, "deploy/systemd/picket.service"), "/usr/local/bin/picket", testcluster.Binary(t), 1)
	path := writeFile(t, filepath.Join(t.TempDir(), "picket.service"), unit)
	check(t, os.Chmod(path, 0o644))
	// It only warns of an unknown setting.
	if got := (shell{t: t}).try(analyze, "verify", path); got.code != 0 || strings.Contains(got.stderr, "picket.service") {
		t.Errorf("%+v", got)
	}
}

func TestSystemdReloadKeepsTheNodeRunning(t *testing.T) {
	t.Parallel()
	s := systemdSite(t)
	reload := regexp.MustCompile(`(?m)^ExecReload=(.*)$`).FindStringSubmatch(readFile(checkout, "deploy/systemd/picket.service"))[1]
	held := acquire(t, s.callers[0], longClaim("held"))
	for _, node := range s.nodes {
		s.run("sh", "-c", fmt.Sprintf("MAINPID=%d; %s", node.PID(), reload))
	}
	wantHeld(t, s.callers[0], held)
	for _, node := range s.nodes {
		if code := node.Terminate(); code != 0 {
			t.Errorf("a reloaded node exited with %d", code)
		}
	}
}

// Python 3.13 turns these two flags on by default.
const strictTLSClient = `import socket, ssl, sys
context = ssl.create_default_context(cafile="ca.crt")
context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
context.wrap_socket(socket.create_connection(sys.argv[1].split(":")), server_hostname="n1.example.com").close()`

func TestCertificatesPassStrictChecks(t *testing.T) {
	t.Parallel()
	python := testcluster.Require(t, "python3", "apt-get install python3")
	s := systemdSite(t)
	address := strings.TrimPrefix(s.callers[0].URL, "https://")
	s.run(python, "-c", strictTLSClient, address)

	s.run("openssl", "req", "-x509", "-key", "ca.key", "-subj", "/CN=picket-ca", "-out", "ca.crt")
	wantText(t, s.try(python, "-c", strictTLSClient, address).stderr, "key usage")
	_, repair, _ := strings.Cut(readFile(checkout, "docs/deploy.md"), "### Adding `keyUsage`")
	s.run("sh", "-ec", testcluster.CodeBlocks(repair, "sh")[0])
	s.run(python, "-c", strictTLSClient, address)
}

func TestSystemdSettingsServeAndCertificateReloads(t *testing.T) {
	t.Parallel()
	s := systemdSite(t)
	held := acquire(t, s.callers[0], longClaim("held"))

	// A new authority too: only nodes that read it again can trust each other.
	s.run("sh", "-ec", regexp.MustCompile(`(?m)^picket .*\n`).ReplaceAllString(testcluster.Recipe(t, checkout+"/docs/deploy.md", "Keys and certificates", 2)[0], "")+s.issue)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(readFile(s.dir, "ca.crt")))
	for _, caller := range s.callers {
		transport := caller.HTTP.Transport.(*http.Transport).Clone()
		transport.TLSClientConfig.RootCAs = roots
		caller.HTTP = &http.Client{Transport: transport}
		testcluster.Eventually(t, "the new certificate", func(ctx context.Context) error {
			return caller.Do(ctx, http.MethodGet, "/healthz", nil, nil)
		})
	}
	s.nodes[2].Kill()
	s.starts[2]()
	wantHeld(t, s.callers[2], held)
	s.nodes[0].Kill()
	wantHeld(t, s.callers[1], held)
}

type probe struct {
	HTTPGet struct{ Path, Scheme string } `yaml:"httpGet"`
}

// manifest is the part of a Kubernetes object that bears on Picket.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		PublishNotReady bool   `yaml:"publishNotReadyAddresses"`
		MaxUnavailable  int    `yaml:"maxUnavailable"`
		ServiceName     string `yaml:"serviceName"`
		PodPolicy       string `yaml:"podManagementPolicy"`
		Replicas        int
		UpdateStrategy  struct{ Type string } `yaml:"updateStrategy"`
		Template        struct {
			Spec struct {
				Containers []struct {
					Args      []string
					Env       []struct{ Name, Value string }
					Startup   probe `yaml:"startupProbe"`
					Liveness  probe `yaml:"livenessProbe"`
					Readiness probe `yaml:"readinessProbe"`
				}
			}
		}
	}
}

func TestKubernetesSettingsServe(t *testing.T) {
	t.Parallel()
	objects := map[string]manifest{}
	for documents := yaml.NewDecoder(strings.NewReader(readFile(checkout, "deploy/kubernetes/picket.yaml"))); ; {
		var m manifest
		err := documents.Decode(&m)
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		objects[m.Kind+"/"+m.Metadata.Name] = m
	}
	set := objects["StatefulSet/picket"].Spec
	if set.PodPolicy != "Parallel" || !objects["Service/"+set.ServiceName].Spec.PublishNotReady {
		t.Error("each pod would wait for the others to be ready")
	}
	if set.UpdateStrategy.Type != "OnDelete" {
		t.Error("a rolling update could delete a pod while another is down")
	}
	if budget := objects["PodDisruptionBudget/picket"].Spec.MaxUnavailable; budget != (set.Replicas-1)/2 {
		t.Errorf("%d of %d pods may be evicted at once", budget, set.Replicas)
	}
	container, settings := set.Template.Spec.Containers[0], map[string]string{}
	for _, variable := range container.Env {
		settings[variable.Name] = variable.Value
	}
	for i := range set.Replicas {
		wantText(t, settings["PICKET_PEERS"], fmt.Sprintf("picket-%d=picket-%[1]d.%s:7400", i, set.ServiceName))
	}

	s := newSite(t, settings, container.Args, documentedNames("Kubernetes"))
	kubelet := s.callers[0].WithKey("")
	waitProbe := func(p probe, pass bool) {
		t.Helper()
		wantText(t, kubelet.URL, strings.ToLower(p.HTTPGet.Scheme)+"://")
		testcluster.Eventually(t, fmt.Sprintf("%s to pass = %t", p.HTTPGet.Path, pass), func(ctx context.Context) error {
			if err := kubelet.Do(ctx, http.MethodGet, p.HTTPGet.Path, nil, nil); (err == nil) != pass {
				return fmt.Errorf("its error is %w", err)
			}
			return nil
		})
	}
	waitProbe(container.Readiness, true)
	s.nodes[1].Kill()
	s.nodes[2].Kill()
	waitProbe(container.Readiness, false)
	waitProbe(container.Startup, true)
	waitProbe(container.Liveness, true)
}
