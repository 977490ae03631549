package rediscmd

import (
	"strings"

	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/resp"
)

// token is PICKET.TOKEN key owner. It checks the owner, or a paused holder would
// read its successor's token.
func (c *call) token(args []string) (resp.Value, error) {
	r, err := c.read(args[0], anyKind)
	if err != nil || r.Native {
		return resp.Null, err
	}
	owns := r.Kind == keyspace.String && r.Items[0] == args[1]
	if r.Kind == keyspace.Hash {
		var field int
		field, err = c.findPair(&r, args[1])
		owns = field >= 0
	}
	if !owns {
		return resp.Null, err
	}
	return resp.Integer(int64(r.Token)), err
}

// fencedLockOf returns the lock whose tokens Redisson's RFencedLock counts in a key.
// Redisson puts braces round the lock's name unless it has one, so the counters of
// "a" and "{a}" have one name. The script's first key says which is meant.
func (c *call) fencedLockOf(counter string) (lock string, ok bool) {
	wrapped, ok := strings.CutPrefix(counter, "redisson_lock_token:")
	if !ok || len(c.declared) == 0 {
		return "", false
	}
	lock = c.declared[0]
	if strings.Contains(lock, "{") {
		return lock, wrapped == lock
	}
	return lock, wrapped == "{"+lock+"}"
}

// issueToken answers RFencedLock's INCR with the lock's own token, so that it validates
// like any other. Redisson increments just before it creates the lock, and on re-entry.
func (c *call) issueToken(counterName, lockName string) (resp.Value, error) {
	counter, err := c.read(counterName, keyspace.String)
	if err != nil {
		return resp.Null, err
	}
	lock, err := c.read(lockName, keyspace.Hash)
	if err != nil {
		return resp.Null, err
	}
	if err := refuseNative(&lock); err != nil {
		return resp.Null, err
	}
	if !lock.exists() {
		if lock.Token, err = c.draft.ReserveToken(lock.key); err != nil {
			return resp.Null, err
		}
	}
	return c.setCounter(&counter, int64(lock.Token))
}
