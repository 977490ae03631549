package certs

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picketlock/picket/internal/reload"
	"github.com/picketlock/picket/internal/testing/must"
)

var quiet = slog.New(slog.DiscardHandler)

// issue makes a certificate for n1 that is its own authority.
func issue(life time.Duration) (cert, key string) {
	private := ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])
	template := &x509.Certificate{DNSNames: []string{"n1"}, NotBefore: time.Now().Add(-48 * time.Hour), NotAfter: time.Now().Add(life)}
	der := must.Get(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Get(x509.MarshalPKCS8PrivateKey(private))}))
}

func write(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// trustsItself checks the certificate that the source presents against the
// authorities that it trusts.
func trustsItself(s *Source) bool {
	presented := must.Get(s.Server().GetCertificate(&tls.ClientHelloInfo{}))
	_, err := presented.Leaf.Verify(x509.VerifyOptions{DNSName: "n1", Roots: s.Client().RootCAs})
	return err == nil
}

func TestRenewalOneFileAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, start := t.TempDir(), time.Now()
		cert, key := issue(time.Hour)
		source := must.Get(Load(write(t, dir, "cert", cert), write(t, dir, "key", key), write(t, dir, "ca", cert), quiet))
		cert, key = issue(2 * time.Hour)
		for _, step := range []struct {
			file, text string
			life       time.Duration
			trusted    bool
		}{
			{"cert", cert, time.Hour, true},
			{"key", key, 2 * time.Hour, false},
			{"ca", cert, 2 * time.Hour, true},
			{"ca", "", 2 * time.Hour, true},
		} {
			write(t, dir, step.file, step.text)
			time.Sleep(reload.Interval)
			if life, trusted := source.Expiry().Sub(start), trustsItself(source); life != step.life || trusted != step.trusted {
				t.Errorf("after %s: life %v, trusted %t; want %v, %t", step.file, life, trusted, step.life, step.trusted)
			}
		}
	})
}

func TestFilesSavedOnWindows(t *testing.T) {
	dir := t.TempDir()
	cert, key := issue(time.Hour)
	saved := func(name, text string) string {
		return write(t, dir, name, "\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n"))
	}
	if !trustsItself(must.Get(Load(saved("cert", cert), saved("key", key), saved("ca", cert), quiet))) {
		t.Error("the certificate does not verify")
	}
}

func TestMistakesNameTheFlag(t *testing.T) {
	dir := t.TempDir()
	files := func(name string, life time.Duration) (string, string) {
		cert, key := issue(life)
		return write(t, dir, name+".crt", cert), write(t, dir, name+".key", key)
	}
	cert, key := files("good", time.Hour)
	oldCert, oldKey := files("old", -time.Hour)
	for _, c := range []struct{ cert, key, ca, want string }{
		{cert, "", "", "both --tls-cert and --tls-key"},
		{cert, oldKey, "", "with --tls-key " + oldKey},
		{key, cert, "", "may have been switched"},
		{oldCert, oldKey, "", "expired at"},
		{cert, key, key, "--ca-file " + key + " holds no PEM certificate"},
		{cert, key + ".absent", "", "--tls-key: "},
	} {
		if _, err := Load(c.cert, c.key, c.ca, quiet); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
