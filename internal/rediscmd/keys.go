package rediscmd

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/resp"
)

// The units of expiries, in milliseconds.
const (
	milliseconds int64 = 1
	seconds      int64 = 1000
)

// stretchedMillisecond is the cluster time that a key gets for each millisecond of its
// expiry. Few libraries allow for a clock that runs slower than the leader's.
const stretchedMillisecond = time.Millisecond * 101 / 100

// parseInteger accepts only the form that Redis prints: no sign +, space or leading zero.
func parseInteger(text string) (int64, error) {
	var printed [20]byte
	if len(text) <= len(printed) {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && string(strconv.AppendInt(printed[:0], n, 10)) == text {
			return n, nil
		}
	}
	return 0, errNotInteger
}

// parseTTL returns an expiry in cluster time, or zero if it is not in the future.
func parseTTL(command, text string, unit int64) (time.Duration, error) {
	n, err := parseInteger(text)
	switch {
	case err != nil:
		return 0, err
	case n < math.MinInt64/unit:
		return 0, invalidExpiry(command)
	case n > maxTTL.Milliseconds()/unit:
		// Not a replyError: a script that has just created its key must not keep it with no expiry.
		return 0, fmt.Errorf("invalid expire time in '%s' command: the limit is %d days", command, maxTTL/(24*time.Hour))
	}
	return time.Duration(max(n, 0)*unit) * stretchedMillisecond, nil
}

func invalidExpiry(command string) replyError {
	return replyError("ERR invalid expire time in '" + command + "' command")
}

// flag is the reply 1 or 0.
func flag(yes bool, err error) (resp.Value, error) {
	if yes {
		return resp.Integer(1), err
	}
	return resp.Integer(0), err
}

func count(n int, err error) (resp.Value, error) { return resp.Integer(int64(n)), err }

// countKeys counts the keys for which visit returns true.
func (c *call) countKeys(names []string, visit func(record) (bool, error)) (n int, err error) {
	for _, name := range names {
		r, err := c.read(name, anyKind)
		if err != nil {
			return 0, err
		}
		counts, err := visit(r)
		if err != nil {
			return 0, err
		}
		if counts {
			n++
		}
	}
	return n, nil
}

func (c *call) del(names []string) (resp.Value, error) {
	return count(c.countKeys(names, func(r record) (bool, error) { return c.remove(&r) }))
}

func (c *call) exists(names []string) (resp.Value, error) {
	return count(c.countKeys(names, func(r record) (bool, error) { return r.exists(), nil }))
}

var typeNames = [...]string{keyspace.None: "none", keyspace.String: "string", keyspace.Hash: "hash", keyspace.List: "list", keyspace.SortedSet: "zset"}

func (c *call) typeOf(args []string) (resp.Value, error) {
	r, err := c.read(args[0], anyKind)
	return resp.Simple(typeNames[r.Kind]), err
}

func expire(command string, unit int64) func(*call, []string) (resp.Value, error) {
	return func(c *call, args []string) (resp.Value, error) {
		if len(args) > 2 {
			return resp.Null, unknownOption(command, args[2])
		}
		ttl, err := parseTTL(command, args[1], unit)
		if err != nil {
			return resp.Null, err
		}
		r, err := c.read(args[0], anyKind)
		switch {
		case err != nil:
			return resp.Null, err
		case ttl == 0:
			return flag(c.remove(&r))
		}
		return flag(c.setTTL(&r, ttl))
	}
}

func (c *call) persist(args []string) (resp.Value, error) {
	r, err := c.read(args[0], anyKind)
	if err != nil || r.TTL == 0 {
		return flag(false, err)
	}
	return flag(c.setTTL(&r, 0))
}

func timeLeft(unit int64) func(*call, []string) (resp.Value, error) {
	return func(c *call, args []string) (resp.Value, error) {
		r, err := c.read(args[0], anyKind)
		switch {
		case !r.exists():
			return resp.Integer(-2), err
		case r.TTL == 0 && !r.Native:
			return resp.Integer(-1), err
		}
		// PTTL stays positive: scripts pass it to PEXPIRE, where 0 would delete a key,
		// and RFencedLock reads -1 as "acquired".
		ms := max(1, int64(r.TTL/stretchedMillisecond))
		return resp.Integer((ms + unit/2) / unit), err
	}
}

// publish replies 0: the subscribers are on every node, and get the message only
// once it has committed.
func (c *call) publish(args []string) (resp.Value, error) {
	if err := c.access.checkName(keyspace.Key{DB: c.db, Name: args[0]}); err != nil {
		return resp.Null, err
	}
	if err := c.spend(writeSteps + itemSteps(args)); err != nil {
		return resp.Null, err
	}
	return count(0, c.draft.Publish(args[0], args[1]))
}
