package rediscmd

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/resp"
)

// stringReply is a string's value, or null for any other record.
func stringReply(r *record) resp.Value {
	if r.Kind != keyspace.String {
		return resp.Null
	}
	return resp.Bulk(r.Items[0])
}

func (c *call) get(args []string) (resp.Value, error) {
	r, err := c.read(args[0], keyspace.String)
	return stringReply(&r), err
}

func (c *call) mget(names []string) (resp.Value, error) {
	values := make([]resp.Value, 0, len(names))
	_, err := c.countKeys(names, func(r record) (bool, error) {
		values = append(values, stringReply(&r))
		return true, nil
	})
	return resp.Array(values...), err
}

func (c *call) getRange(args []string) (resp.Value, error) {
	first, last, err := parseIndexes(args[1], args[2])
	if err != nil {
		return resp.Null, err
	}
	r, err := c.read(args[0], keyspace.String)
	if err != nil || last < first && first < 0 {
		return resp.Bulk(""), err
	}
	// Unlike LRANGE, GETRANGE moves an end that lies before the string to its first byte.
	text := stringReply(&r).Text
	from, to := indexRange(first, max(last, -int64(len(text))), len(text))
	return resp.Bulk(text[from:to]), nil
}

type setOptions struct {
	ifMissing, ifExists bool
	ttl                 time.Duration
}

func parseSetOptions(args []string) (o setOptions, err error) {
	var expiry string
	var unit int64
	for i := 0; i < len(args); i++ {
		switch word, hasValue := args[i], i+1 < len(args); {
		case isWord(word, "nx") && !o.ifExists:
			o.ifMissing = true
		case isWord(word, "xx") && !o.ifMissing:
			o.ifExists = true
		case isWord(word, "px") && hasValue && unit != seconds:
			i++
			expiry, unit = args[i], milliseconds
		case isWord(word, "ex") && hasValue && unit != milliseconds:
			i++
			expiry, unit = args[i], seconds
		case isWord(word, "nx") || isWord(word, "xx") || isWord(word, "px") || isWord(word, "ex"):
			return o, errSyntax
		default:
			return o, unknownOption("set", word)
		}
	}
	if unit == 0 {
		return o, nil
	}
	if o.ttl, err = parseTTL("set", expiry, unit); err == nil && o.ttl == 0 {
		err = invalidExpiry("set")
	}
	return o, err
}

func (c *call) set(args []string) (resp.Value, error) {
	options, err := parseSetOptions(args[2:])
	if err != nil {
		return resp.Null, err
	}
	r, err := c.read(args[0], anyKind)
	if err != nil || options.ifMissing && r.exists() || options.ifExists && !r.exists() {
		return resp.Null, err
	}
	return resp.OK, c.put(&r, stringValue(args[1]), options.ttl)
}

func (c *call) getSet(args []string) (resp.Value, error) {
	r, err := c.read(args[0], keyspace.String)
	if err != nil {
		return resp.Null, err
	}
	return stringReply(&r), c.put(&r, stringValue(args[1]), 0)
}

func (c *call) mset(args []string) (resp.Value, error) {
	if len(args)%2 != 0 {
		return resp.Null, wrongArity("mset")
	}
	for pair := range slices.Chunk(args, 2) {
		if _, err := c.set(pair); err != nil {
			return resp.Null, err
		}
	}
	return resp.OK, nil
}

func (c *call) msetNX(args []string) (resp.Value, error) {
	if len(args)%2 != 0 {
		return resp.Null, wrongArity("msetnx")
	}
	for pair := range slices.Chunk(args, 2) {
		if r, err := c.read(pair[0], anyKind); err != nil || r.exists() {
			return flag(false, err)
		}
	}
	_, err := c.mset(args)
	return flag(true, err)
}

func (c *call) incr(args []string) (resp.Value, error) {
	if lock, isCounter := c.fencedLockOf(args[0]); isCounter {
		return c.issueToken(args[0], lock)
	}
	return c.add(args[0], 1)
}

func (c *call) decr(args []string) (resp.Value, error) { return c.add(args[0], -1) }

func (c *call) incrBy(args []string) (resp.Value, error) {
	by, err := parseInteger(args[1])
	if err != nil {
		return resp.Null, err
	}
	return c.add(args[0], by)
}

func (c *call) decrBy(args []string) (resp.Value, error) {
	by, err := parseInteger(args[1])
	switch {
	case err != nil:
		return resp.Null, err
	case by == math.MinInt64:
		return resp.Null, replyError("ERR decrement would overflow")
	}
	return c.add(args[0], -by)
}

func (c *call) add(name string, by int64) (resp.Value, error) {
	r, err := c.read(name, keyspace.String)
	if err != nil {
		return resp.Null, err
	}
	if err := refuseNative(&r); err != nil {
		return resp.Null, err
	}
	var n int64
	if r.exists() {
		if n, err = parseInteger(r.Items[0]); err != nil {
			return resp.Null, err
		}
	}
	if n, err = checkedSum(n, by); err != nil {
		return resp.Null, err
	}
	return c.setCounter(&r, n)
}

func (c *call) setCounter(r *record, n int64) (resp.Value, error) {
	ttl := keyspace.KeepTTL
	if !r.exists() {
		ttl = 0
	}
	return resp.Integer(n), c.put(r, stringValue(strconv.FormatInt(n, 10)), ttl)
}

func checkedSum(a, b int64) (int64, error) {
	if sum := a + b; (sum > a) == (b > 0) {
		return sum, nil
	}
	return 0, errOverflow
}
