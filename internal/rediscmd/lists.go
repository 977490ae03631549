package rediscmd

import (
	"fmt"
	"slices"

	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/resp"
)

func parseIndexes(a, b string) (first, second int64, err error) {
	if first, err = parseInteger(a); err == nil {
		second, err = parseInteger(b)
	}
	return first, second, err
}

// indexRange turns Redis's inclusive indexes, which count from the end if they are
// negative, into the bounds of a slice.
func indexRange(first, last int64, length int) (from, to int) {
	n := int64(length)
	if first < 0 {
		first = max(first+n, 0)
	}
	if last < 0 {
		last += n
	}
	last = min(last, n-1)
	if first > last {
		return 0, 0
	}
	return int(first), int(last) + 1
}

func (c *call) lindex(args []string) (resp.Value, error) {
	r, err := c.read(args[0], keyspace.List)
	if err != nil || !r.exists() {
		return resp.Null, err
	}
	index, err := parseInteger(args[1])
	from, to := indexRange(index, index, len(r.Items))
	if err != nil || from == to {
		return resp.Null, err
	}
	return resp.Bulk(r.Items[from]), nil
}

func (c *call) lrange(args []string) (resp.Value, error) {
	first, last, err := parseIndexes(args[1], args[2])
	if err != nil {
		return resp.Null, err
	}
	r, err := c.read(args[0], keyspace.List)
	if err != nil {
		return resp.Null, err
	}
	from, to := indexRange(first, last, len(r.Items))
	return resp.Bulks(r.Items[from:to]...), c.spend((to - from) * replyItemSteps)
}

func (c *call) lpush(args []string) (resp.Value, error) {
	r, err := c.read(args[0], keyspace.List)
	if err != nil {
		return resp.Null, err
	}
	elements := slices.Clone(args[1:])
	slices.Reverse(elements)
	return c.push(&r, 0, elements)
}

func (c *call) rpush(args []string) (resp.Value, error) {
	r, err := c.read(args[0], keyspace.List)
	if err != nil {
		return resp.Null, err
	}
	return c.push(&r, len(r.Items), args[1:])
}

func (c *call) push(r *record, index int, elements []string) (resp.Value, error) {
	if len(r.Items)+len(elements) > maxListLength {
		return resp.Null, fmt.Errorf("a list may have %d elements", maxListLength)
	}
	c.splice(r, index, index, elements...)
	return count(len(r.Items), c.save(r, keyspace.List))
}

func (c *call) lpop(args []string) (resp.Value, error) {
	if len(args) > 1 {
		return resp.Null, errSyntax + ": Picket does not support a count in LPOP"
	}
	r, err := c.read(args[0], keyspace.List)
	if err != nil || !r.exists() {
		return resp.Null, err
	}
	head := r.Items[0]
	c.splice(&r, 0, 1)
	return resp.Bulk(head), c.save(&r, keyspace.List)
}

// lrem removes the first n equal elements, or the last -n, or all if n is 0.
func (c *call) lrem(args []string) (resp.Value, error) {
	n, err := parseInteger(args[1])
	if err != nil {
		return resp.Null, err
	}
	r, err := c.read(args[0], keyspace.List)
	if err != nil {
		return resp.Null, err
	}
	if err := c.spendOnCompares(len(r.Items), args[2]); err != nil {
		return resp.Null, err
	}
	var equal []int
	for i, item := range r.Items {
		if item == args[2] {
			equal = append(equal, i)
		}
	}
	from, to := indexRange(0, n-1, len(equal))
	if n < 0 {
		from, to = indexRange(n, -1, len(equal))
	}
	for _, i := range slices.Backward(equal[from:to]) {
		c.splice(&r, i, i+1)
	}
	return count(to-from, c.save(&r, keyspace.List))
}
