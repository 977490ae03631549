package keyspace

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/picketlock/picket/api"
)

// MaxLockNameBytes bounds what LockName returns. A helper key's name may be longer
// than a lock's, or a lock with a long name could be taken and never unlocked.
const MaxLockNameBytes = api.MaxNameBytes + 128

// LockName returns the native lock of a key's name: NAME in database 0, and db3:NAME
// in database 3. It does not check the name.
func (k Key) LockName() string {
	if k.DB == 0 {
		return k.Name
	}
	return "db" + strconv.Itoa(int(k.DB)) + ":" + k.Name
}

// KeyOf undoes LockName.
func KeyOf(lock string) Key {
	if rest, ok := strings.CutPrefix(lock, "db"); ok {
		if digits, name, ok := strings.Cut(rest, ":"); ok {
			if db, err := strconv.Atoi(digits); err == nil && db < Databases && digits[0] >= '1' {
				return Key{uint8(db), name}
			}
		}
	}
	return Key{Name: lock}
}

// Check refuses a key whose name is no lock's, or whose lock is that of another key.
//
// Invariant: no two keys that pass have the same LockName.
func (k Key) Check() *api.Error {
	lock := k.LockName()
	if k.DB >= Databases {
		return k.refusal(fmt.Sprintf("there is no database %d", k.DB))
	}
	if other := KeyOf(lock); other != k {
		return k.refusal(fmt.Sprintf("the prefix db%d: is kept for the locks of database %d", other.DB, other.DB))
	}
	if k.Name == "" {
		return k.refusal("a key is a lock, and needs a name")
	}
	if len(lock) > api.MaxNameBytes && len(lock) <= MaxLockNameBytes {
		// Only the length is waived: the rest of a helper's name must be printable too.
		if subject, helper := Subject(k.Name); helper && utf8.ValidString(lock) && !strings.ContainsFunc(lock, unicode.IsControl) {
			lock = Key{k.DB, subject}.LockName()
		}
	}
	call := api.Call{Lock: &api.LockRequest{Name: lock}}
	if err := call.Check(); err != nil {
		return k.refusal("a key is a lock, and a lock's " + err.Message)
	}
	return nil
}

func (k Key) refusal(why string) *api.Error {
	return &api.Error{Code: api.CodeInvalid, Field: "key", Message: fmt.Sprintf("the key %.80q is not allowed: %s", k.Name, why)}
}
