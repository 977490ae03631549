package rediscmd

import (
	"slices"
	"strconv"

	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/resp"
)

// readPair reads a hash or a sorted set, and finds a field or a member in it.
func (c *call) readPair(name string, kind keyspace.Kind, field string) (r record, index int, err error) {
	if r, err = c.read(name, kind); err != nil {
		return r, -1, err
	}
	index, err = c.findPair(&r, field)
	return r, index, err
}

func (c *call) hget(args []string) (resp.Value, error) {
	r, i, err := c.readPair(args[0], keyspace.Hash, args[1])
	if i < 0 {
		return resp.Null, err
	}
	return resp.Bulk(r.Items[i+1]), err
}

func (c *call) hexists(args []string) (resp.Value, error) {
	_, i, err := c.readPair(args[0], keyspace.Hash, args[1])
	return flag(i >= 0, err)
}

func (c *call) hlen(args []string) (resp.Value, error) {
	r, err := c.read(args[0], keyspace.Hash)
	return count(len(r.Items)/2, err)
}

func (c *call) hkeys(args []string) (resp.Value, error) {
	r, err := c.read(args[0], keyspace.Hash)
	if err != nil {
		return resp.Null, err
	}
	return c.pairNames(r.Items)
}

// pairNames lists the fields of a hash or the members of a sorted set.
func (c *call) pairNames(items []string) (resp.Value, error) {
	names := make([]resp.Value, len(items)/2)
	for i := range names {
		names[i] = resp.Bulk(items[2*i])
	}
	return resp.Array(names...), c.spend(len(names) * replyItemSteps)
}

func (c *call) hset(args []string) (resp.Value, error) {
	if len(args)%2 == 0 {
		return resp.Null, wrongArity("hset")
	}
	r, err := c.read(args[0], keyspace.Hash)
	if err != nil {
		return resp.Null, err
	}
	before := len(r.Items)
	for pair := range slices.Chunk(args[1:], 2) {
		i, err := c.findPair(&r, pair[0])
		if err != nil {
			return resp.Null, err
		}
		c.setField(&r, i, pair[0], pair[1])
	}
	return count((len(r.Items)-before)/2, c.save(&r, keyspace.Hash))
}

// setField changes the field at an index, or adds it if the index is -1.
func (c *call) setField(r *record, index int, field, value string) {
	if index < 0 {
		c.splice(r, len(r.Items), len(r.Items), field, value)
	} else {
		c.splice(r, index+1, index+2, value)
	}
}

func (c *call) hincrBy(args []string) (resp.Value, error) {
	by, err := parseInteger(args[2])
	if err != nil {
		return resp.Null, err
	}
	r, i, err := c.readPair(args[0], keyspace.Hash, args[1])
	if err != nil {
		return resp.Null, err
	}
	if err := refuseNative(&r); err != nil {
		return resp.Null, err
	}
	var n int64
	if i >= 0 {
		if n, err = parseInteger(r.Items[i+1]); err != nil {
			return resp.Null, replyError("ERR hash value is not an integer")
		}
	}
	if n, err = checkedSum(n, by); err != nil {
		return resp.Null, err
	}
	c.setField(&r, i, args[1], strconv.FormatInt(n, 10))
	return resp.Integer(n), c.save(&r, keyspace.Hash)
}

func (c *call) hdel(args []string) (resp.Value, error) {
	return c.removePairs(args[0], keyspace.Hash, args[1:])
}

func (c *call) removePairs(name string, kind keyspace.Kind, fields []string) (resp.Value, error) {
	r, err := c.read(name, kind)
	if err != nil || r.Native {
		return count(0, err)
	}
	before := len(r.Items)
	for _, field := range fields {
		i, err := c.findPair(&r, field)
		if err != nil {
			return resp.Null, err
		}
		if i >= 0 {
			c.splice(&r, i, i+2)
		}
	}
	return count((before-len(r.Items))/2, c.save(&r, kind))
}
