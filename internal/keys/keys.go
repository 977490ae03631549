// Package keys holds API keys: what each may do, the file that stores their
// hashes, and the ring in which a node looks them up.
package keys

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/picketlock/picket/internal/reload"
)

// Role is what a key may do. Each role includes those below it.
type Role int

// The roles. The zero Role may do nothing.
const (
	Read  Role = iota + 1 // inspect and validate
	Lock                  // also acquire, renew and release
	Admin                 // also revoke, list sessions and change members
)

// String returns the role's name, as files and flags spell it.
func (r Role) String() string {
	switch r {
	case Read:
		return "read"
	case Lock:
		return "lock"
	case Admin:
		return "admin"
	}
	return "none"
}

// MarshalText returns the role's name.
func (r Role) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads a role's name, in any case.
func (r *Role) UnmarshalText(text []byte) error {
	for role := Read; role <= Admin; role++ {
		if strings.EqualFold(strings.TrimSpace(string(text)), role.String()) {
			*r = role
			return nil
		}
	}
	return fmt.Errorf("the role must be read, lock or admin, not %q", text)
}

// Key is a caller's identity and rights.
type Key struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Prefixes restrict the key to locks whose names begin with one of them. None
	// means all locks.
	Prefixes []string `json:"prefixes,omitempty"`
	Quotas
	// Rotating says that the key has an old secret that is not retired yet. Only
	// List sets it.
	Rotating bool `json:"-"`
}

// Quotas are the most that a key may use. Zero means no quota.
type Quotas struct {
	// MaxClaims counts the key's holders and waiters.
	MaxClaims int `json:"max_claims,omitzero"`
	// MaxWaits counts its waiting calls and event streams.
	MaxWaits int `json:"max_waits,omitzero"`
	// Rate is in calls a second. Renewals and releases do not count.
	Rate float64 `json:"rate,omitzero"`
}

// Allows reports whether the lock is within the key's prefixes.
func (k *Key) Allows(lockName string) bool {
	return len(k.Prefixes) == 0 ||
		slices.ContainsFunc(k.Prefixes, func(p string) bool { return strings.HasPrefix(lockName, p) })
}

// Ring is the keys of a file, kept current. It is safe for concurrent use.
type Ring struct {
	byHash *reload.Value[map[hash]*Key]
}

// Open reads the keys file at path. The ring notices a change within a second,
// and keeps the last good keys if the file turns bad.
func Open(path string, log *slog.Logger) (*Ring, error) {
	byHash, err := reload.Open(log, func(contents [][]byte) (map[hash]*Key, error) {
		entries, err := parse(contents[0])
		if err != nil {
			return nil, fmt.Errorf("--keys-file %s: %w", path, err)
		}
		byHash := make(map[hash]*Key, len(entries))
		for _, e := range entries {
			for _, h := range e.hashes() {
				byHash[h] = &e.Key
			}
		}
		return byHash, nil
	}, reload.File{Flag: "--keys-file", Path: path})
	if err != nil {
		return nil, err
	}
	return &Ring{byHash: byHash}, nil
}

// Reload reads the file now.
func (r *Ring) Reload() { r.byHash.Reload() }

// Lookup returns the key that has this secret. The Key is shared, and must not
// be changed.
func (r *Ring) Lookup(secret string) (*Key, bool) {
	// The lookup is not constant-time, but its timing depends only on hashes,
	// which reveal nothing about a secret.
	key, ok := r.byHash.Get()[sha256.Sum256([]byte(secret))]
	return key, ok
}
