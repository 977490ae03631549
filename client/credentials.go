package client

import (
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/picketlock/picket/internal/reload"
)

// rereadAfter is the age at which a request has the files read again.
const rereadAfter = time.Second

// credentials are the API key and the trusted authorities at one moment.
type credentials struct {
	key   string
	pem   string
	roots *x509.CertPool // nil without Config.CAFile
}

// credentialSource follows Config.APIKeyFile and Config.CAFile. Unlike a
// reload.Value it makes no request wait for another's read of a file, since
// that request could be a renewal.
type credentialSource struct {
	now     func() instant
	warn    func(error)
	current atomic.Pointer[credentials] // a new pointer after each change
	readAt  atomic.Int64

	mu    sync.Mutex // held while the files are read
	files []*credentialFile
}

type credentialFile struct {
	field, path string
	parse       func(text string, into *credentials) (problem string)
	failure     string // the last warning, or empty while the file is good
}

// open reads the files, which must be good now.
func (s *credentialSource) open(cfg *Config) error {
	first := &credentials{key: cfg.APIKey}
	for _, f := range []*credentialFile{
		{field: "APIKeyFile", path: cfg.APIKeyFile, parse: parseKey},
		{field: "CAFile", path: cfg.CAFile, parse: parseAuthorities},
	} {
		if f.path == "" {
			continue
		}
		if err := f.read(first); err != nil {
			return err
		}
		// A pipe, such as the shell's <(…), can be read only once.
		if info, err := os.Stat(f.path); err == nil && info.Mode().IsRegular() {
			s.files = append(s.files, f)
		}
	}
	s.current.Store(first)
	s.readAt.Store(int64(s.now()))
	return nil
}

func (s *credentialSource) get() *credentials {
	if len(s.files) > 0 && s.now()-instant(s.readAt.Load()) >= rereadAfter && s.mu.TryLock() {
		defer s.mu.Unlock()
		s.reloadLocked()
	}
	return s.current.Load()
}

// reload reads the files now. A bad file keeps its last good contents.
func (s *credentialSource) reload() *credentials {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reloadLocked()
	return s.current.Load()
}

func (s *credentialSource) reloadLocked() {
	next := *s.current.Load()
	for _, f := range s.files {
		if err := f.read(&next); err == nil {
			f.failure = ""
		} else if err.Error() != f.failure {
			f.failure = err.Error()
			s.warn(fmt.Errorf("%w; its last good contents stay in use", err))
		}
	}
	if next != *s.current.Load() {
		s.current.Store(&next)
	}
	s.readAt.Store(int64(s.now()))
}

func (f *credentialFile) read(into *credentials) error {
	text, err := reload.ReadText(f.path)
	if err != nil {
		return invalid(f.field, "cannot be read: %v", err)
	}
	if problem := f.parse(string(text), into); problem != "" {
		return invalid(f.field, "%s %s", f.path, problem)
	}
	return nil
}

func parseKey(text string, into *credentials) (problem string) {
	key := trim(text)
	if key == "" || strings.ContainsFunc(key, unicode.IsControl) {
		return "must hold one line: the key"
	}
	into.key = key
	return ""
}

func parseAuthorities(text string, into *credentials) (problem string) {
	if into.roots != nil && text == into.pem {
		return ""
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(text)) {
		return "holds no PEM certificate"
	}
	into.pem, into.roots = text, roots
	return ""
}
