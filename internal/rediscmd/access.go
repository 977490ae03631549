package rediscmd

import (
	"fmt"
	"strings"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/keyspace"
)

// Access is what a caller may do. The zero Access may do nothing.
type Access struct {
	// Key is the caller's API key. Reading needs the role read; writing and
	// publishing need the role lock.
	Key *keys.Key
}

func (a Access) checkRole(needed keys.Role) error {
	switch {
	case a.Key == nil:
		return forbidden("the caller was not authenticated")
	case a.Key.Role < needed:
		return forbidden("the key %s has the role %s, and this needs %s", a.Key.Name, a.Key.Role, needed)
	}
	return nil
}

// checkName checks a key or a channel against the prefixes, by its own lock or by the
// one that Redisson has wrapped in its name. The caller has passed checkRole.
func (a Access) checkName(key keyspace.Key) error {
	if len(a.Key.Prefixes) == 0 || a.Key.Allows(key.LockName()) {
		return nil
	}
	// The locks x and {x} have the same helpers.
	allows := func(name string) bool { return a.Key.Allows(keyspace.Key{DB: key.DB, Name: name}.LockName()) }
	if subject, helper := keyspace.Subject(key.Name); helper && (allows(subject) || allows("{"+subject+"}")) {
		return nil
	}
	return forbidden("the key %s may not use %s: its locks begin with %s", a.Key.Name, clip(key.LockName()), strings.Join(a.Key.Prefixes, " or "))
}

func forbidden(format string, args ...any) error {
	return &api.Error{Code: api.CodeForbidden, Message: fmt.Sprintf(format, args...)}
}
