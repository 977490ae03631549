package rediscmd

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/rediscmd/number"
	"github.com/picketlock/picket/internal/resp"
)

// exactDigits prints a number so that it reads back unchanged.
const exactDigits = 17

func (c *call) parseScore(text string) (float64, error) {
	if err := c.spend(number.ParseSteps(text)); err != nil {
		return 0, err
	}
	score, overflow, ok := number.Parse(text)
	if !ok || overflow || math.IsNaN(score) {
		return 0, errNotFloat
	}
	return score, nil
}

// scoreAt returns the score of the member at an index of Items.
func (c *call) scoreAt(r *record, index int) float64 {
	c.steps -= number.ParseSteps(r.Items[index+1])
	score, _, _ := number.Parse(r.Items[index+1])
	return score
}

// search returns the index in Items of the first member for which after is true.
func (c *call) search(r *record, after func(member string, score float64) bool) int {
	return 2 * sort.Search(len(r.Items)/2, func(i int) bool { return after(r.Items[2*i], c.scoreAt(r, 2*i)) })
}

// setScore moves the member at an index to its new place, or adds it if the index is -1.
func (c *call) setScore(r *record, index int, member string, score float64) string {
	text := number.Format(score+0, exactDigits) // adding zero turns -0 into 0
	after := func(other string, otherScore float64) bool {
		return otherScore > score || otherScore == score && other > member
	}
	if index >= 0 {
		// Redisson's fair lock shifts every waiter's score at each grant, which moves none.
		previous, next := index-2, index+2
		if (previous < 0 || !after(r.Items[previous], c.scoreAt(r, previous))) &&
			(next == len(r.Items) || after(r.Items[next], c.scoreAt(r, next))) {
			c.splice(r, index+1, next, text)
			return text
		}
		c.splice(r, index, next)
	}
	place := c.search(r, after)
	c.splice(r, place, place, member, text)
	return text
}

func (c *call) zadd(args []string) (resp.Value, error) {
	if slices.ContainsFunc([]string{"nx", "xx", "gt", "lt", "ch", "incr"}, func(option string) bool { return isWord(args[1], option) }) {
		return resp.Null, unknownOption("zadd", args[1])
	}
	if len(args)%2 == 0 {
		return resp.Null, errSyntax
	}
	var scores []float64
	for pair := range slices.Chunk(args[1:], 2) {
		score, err := c.parseScore(pair[0])
		if err != nil {
			return resp.Null, err
		}
		scores = append(scores, score)
	}
	r, err := c.read(args[0], keyspace.SortedSet)
	if err != nil {
		return resp.Null, err
	}
	before := len(r.Items)
	for n, score := range scores {
		member := args[2*n+2]
		i, err := c.findPair(&r, member)
		if err != nil {
			return resp.Null, err
		}
		c.setScore(&r, i, member, score)
	}
	return count((len(r.Items)-before)/2, c.save(&r, keyspace.SortedSet))
}

func (c *call) zincrBy(args []string) (resp.Value, error) {
	score, err := c.parseScore(args[1])
	if err != nil {
		return resp.Null, err
	}
	r, i, err := c.readPair(args[0], keyspace.SortedSet, args[2])
	if err != nil {
		return resp.Null, err
	}
	if i >= 0 {
		score += c.scoreAt(&r, i)
	}
	if math.IsNaN(score) {
		return resp.Null, replyError("ERR resulting score is not a number (NaN)")
	}
	text := c.setScore(&r, i, args[2], score)
	return resp.Double(text), c.save(&r, keyspace.SortedSet)
}

func (c *call) zrem(args []string) (resp.Value, error) {
	return c.removePairs(args[0], keyspace.SortedSet, args[1:])
}

func (c *call) zscore(args []string) (resp.Value, error) {
	r, i, err := c.readPair(args[0], keyspace.SortedSet, args[1])
	if i < 0 {
		return resp.Null, err
	}
	return resp.Double(r.Items[i+1]), err
}

func (c *call) zcard(args []string) (resp.Value, error) {
	r, err := c.read(args[0], keyspace.SortedSet)
	return count(len(r.Items)/2, err)
}

// readScoreRange takes the arguments key, min and max, and returns bounds in Items.
// A "(" before a score leaves that score out.
func (c *call) readScoreRange(args []string) (r record, from, to int, err error) {
	var scores [2]float64
	var open [2]bool
	for i, text := range args[1:3] {
		text, open[i] = strings.CutPrefix(text, "(")
		if scores[i], err = c.parseScore(text); err != nil {
			return r, 0, 0, cmp.Or(c.spend(0), error(replyError("ERR min or max is not a float")))
		}
	}
	if r, err = c.read(args[0], keyspace.SortedSet); err != nil {
		return r, 0, 0, err
	}
	from = c.search(&r, func(_ string, score float64) bool { return score > scores[0] || score == scores[0] && !open[0] })
	to = c.search(&r, func(_ string, score float64) bool { return score > scores[1] || score == scores[1] && open[1] })
	return r, from, max(from, to), nil
}

func (c *call) zcount(args []string) (resp.Value, error) {
	_, from, to, err := c.readScoreRange(args)
	return count((to-from)/2, err)
}

func (c *call) zremRangeByScore(args []string) (resp.Value, error) {
	r, from, to, err := c.readScoreRange(args)
	if err != nil || from == to {
		return count(0, err)
	}
	c.splice(&r, from, to)
	return count((to-from)/2, c.save(&r, keyspace.SortedSet))
}

func (c *call) zrange(args []string) (resp.Value, error) {
	for _, option := range args[3:] {
		if !isWord(option, "withscores") {
			return resp.Null, unknownOption("zrange", option)
		}
	}
	first, last, err := parseIndexes(args[1], args[2])
	if err != nil {
		return resp.Null, err
	}
	r, err := c.read(args[0], keyspace.SortedSet)
	if err != nil {
		return resp.Null, err
	}
	from, to := indexRange(first, last, len(r.Items)/2)
	return c.members(r.Items[2*from:2*to], len(args) > 3)
}

func (c *call) zrangeByScore(args []string) (_ resp.Value, err error) {
	withScores, offset, limit := false, int64(0), int64(-1)
	for options := args[3:]; len(options) > 0; options = options[1:] {
		switch {
		case isWord(options[0], "withscores"):
			withScores = true
		case !isWord(options[0], "limit"):
			return resp.Null, unknownOption("zrangebyscore", options[0])
		case len(options) < 3:
			return resp.Null, errSyntax
		default:
			if offset, limit, err = parseIndexes(options[1], options[2]); err != nil {
				return resp.Null, err
			}
			options = options[2:]
		}
	}
	r, from, to, err := c.readScoreRange(args)
	if err != nil || offset < 0 || offset > int64(to-from)/2 {
		return resp.Array(), err
	}
	from += 2 * int(offset)
	if limit >= 0 && limit < int64(to-from)/2 {
		to = from + 2*int(limit)
	}
	return c.members(r.Items[from:to], withScores)
}

// members lists members. Scores follow their members in RESP2, and are paired with them in RESP3.
func (c *call) members(items []string, withScores bool) (resp.Value, error) {
	if !withScores {
		return c.pairNames(items)
	}
	reply := resp.Bulks(items...)
	if c.resp3 && !c.inScript {
		reply.Items = nil
		for pair := range slices.Chunk(items, 2) {
			reply.Items = append(reply.Items, resp.Array(resp.Bulk(pair[0]), resp.Double(pair[1])))
		}
	}
	return reply, c.spend(len(items) * replyItemSteps)
}
