package fenceproxy_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func (c command) fenceFile() string {
	return filepath.Join(c.args[slices.Index(c.args, "--data-dir")+1], "fences.db")
}

func TestUpgradeFromTheRelease(t *testing.T) {
	t.Parallel()
	c := newCommand(t, accept, "--path", "/{name}", "--lock", "{name}")
	released := func() *testcluster.Process {
		return testcluster.Spawn(t, "the released fence", exec.Command(testcluster.Released(t), c.args...))
	}
	old := released()
	old.WaitLog("msg=fencing")
	c.expect("PUT", "/a", 200, 200)
	c.expect("GET", "/b", 300, 200)
	if p := c.spawn("--listen", testcluster.Address(t)); p.Wait() != 1 || !strings.Contains(p.Log(), "in use") {
		t.Errorf("beside the released program, it said: %s", p.Log())
	}
	old.Kill()

	current := c.start()
	c.expect("GET", "/a", 199, 409)
	c.expect("GET", "/b", 299, 200)
	c.expect("PUT", "/b", 299, 409)
	current.Kill()

	migrated := must.Get(os.ReadFile(c.fenceFile()))
	if p := released(); p.Wait() != 1 || !strings.Contains(p.Log(), "invalid database") || !bytes.Equal(migrated, must.Get(os.ReadFile(c.fenceFile()))) {
		t.Errorf("the released program changed the migrated file, or said: %s", p.Log())
	}
}

func TestFenceCommandAndADamagedFile(t *testing.T) {
	t.Parallel()
	c := newCommand(t, accept, "--lock", "deploy")
	p := c.start()
	c.expect("PUT", "/", 200, 200)
	must.Do(t, os.Truncate(c.fenceFile(), 0))
	c.expect("PUT", "/", 150, 409)
	c.expect("PUT", "/", 201, 200)
	p.WaitLog("rewritten from memory")
	p.Kill()

	sound := must.Get(os.ReadFile(c.fenceFile()))
	for _, data := range [][]byte{nil, bytes.Replace(sound, []byte("deploy"), []byte("deplox"), 1)} {
		must.Do(t, os.WriteFile(c.fenceFile(), data, 0o600))
		if p := c.spawn(); p.Wait() != 1 || !strings.Contains(p.Log(), c.fenceFile()) || !strings.Contains(p.Log(), "move the file away") {
			t.Errorf("exit code %d: %s", p.Wait(), p.Log())
		}
	}
}

// writeCertificate makes a certificate for loopback, and returns a client that
// trusts only that one.
func writeCertificate(t *testing.T, certFile, keyFile string) *http.Client {
	public, private, err := ed25519.GenerateKey(nil)
	must.Do(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	der := must.Get(x509.CreateCertificate(rand.Reader, template, template, public, private))
	must.Do(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	must.Do(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Get(x509.MarshalPKCS8PrivateKey(private))}), 0o600))
	roots := x509.NewCertPool()
	roots.AddCert(must.Get(x509.ParseCertificate(der)))
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
}

func TestFenceCommandTakesTLSAndRereadsItAtSIGHUP(t *testing.T) {
	t.Parallel()
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	c := newCommand(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stock/42" {
			http.Redirect(w, r, "http://"+r.Host+"/stock/42/", http.StatusPermanentRedirect)
		} else if proto := r.Header.Get("X-Forwarded-Proto"); proto != "https" {
			t.Errorf("the redirected request has X-Forwarded-Proto %q", proto)
		}
	}, "--lock", "stock", "--tls-cert", certFile, "--tls-key", keyFile)
	put := func(caller *http.Client) {
		request := must.Get(http.NewRequest(http.MethodPut, "https://"+c.listen+"/stock/42", nil))
		request.Header.Set(fencing.Header, "7")
		reply, err := caller.Do(request)
		must.Do(t, err)
		reply.Body.Close()
		if want := "https://" + c.listen + "/stock/42/"; reply.StatusCode != http.StatusOK || reply.Request.URL.String() != want {
			t.Errorf("got %d from %s", reply.StatusCode, reply.Request.URL)
		}
	}
	caller := writeCertificate(t, certFile, keyFile)
	p := c.start()
	put(caller)
	caller = writeCertificate(t, certFile, keyFile)
	p.Signal(syscall.SIGHUP)
	p.WaitLog("read the files again")
	put(caller)
}

func TestFenceCommandOutlivesItsLogsReader(t *testing.T) {
	t.Parallel()
	c := newCommand(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			panic(http.ErrAbortHandler)
		}
	}, "--lock", "deploy")
	for _, readerLeaves := range []bool{false, true} {
		pipe := filepath.Join(t.TempDir(), "pipe")
		must.Do(t, syscall.Mkfifo(pipe, 0o600))
		reader := must.Get(os.OpenFile(pipe, os.O_RDWR, 0)) // never read
		defer reader.Close()
		p := testcluster.Spawn(t, "picket fence", exec.Command("sh", append([]string{"-c", `exec "$@" 2>"$0"`, pipe, testcluster.Binary(t)}, c.args...)...))
		testcluster.Eventually(t, "the port to open", func(context.Context) error {
			conn, err := net.Dial("tcp", c.listen)
			if err == nil {
				conn.Close()
			}
			return err
		})
		if readerLeaves {
			reader.Close()
		}
		for range 40 { // each logs its path, which is more than the pipe and the queue hold
			c.expect("PUT", "/"+strings.Repeat("x", 40_000), 7, 504)
		}
		for _, signal := range []os.Signal{syscall.SIGHUP, syscall.SIGPIPE, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTTOU} {
			p.Signal(signal)
			c.expect("PUT", "/", 7, 200)
		}
		if code := p.Terminate(); code != 0 {
			t.Errorf("exit code %d", code)
		}
	}
}
