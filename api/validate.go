package api

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Check returns nil if the call is within every rule and limit, and otherwise
// an invalid Error that names the field and the rule. It needs no cluster.
func (c *Call) Check() *Error {
	switch {
	case c.Acquire != nil:
		return c.Acquire.check()
	case c.Change != nil:
		return c.Change.check()
	case c.Validate != nil:
		return cmp.Or(checkName("lock", c.Validate.Lock), checkToken(c.Validate.Token))
	case c.Revoke != nil:
		r := c.Revoke
		return cmp.Or(checkName("lock", r.Lock), checkToken(r.Token), checkOptionalID("id", r.ID),
			checkText("reason", r.Reason, MaxLabelBytes), checkText("by", r.By, MaxLabelBytes))
	case c.OpenSession != nil:
		r := c.OpenSession
		return cmp.Or(checkMs("ttl_ms", r.TTLMs, MinTTL), checkText("label", r.Label, MaxLabelBytes), checkOptionalID("id", r.ID))
	case c.Sessions != nil:
		return cmp.Or(checkOptionalID("after", c.Sessions.After), checkPageSize(c.Sessions.Limit))
	case c.Lock != nil:
		r := c.Lock
		return cmp.Or(checkName("name", r.Name), checkRevision(r.After), checkMs("wait_ms", &r.WaitMs, 0),
			refuse(r.WaitMs > 0 && r.After == nil, "wait_ms", "needs after, the revision of an earlier answer"))
	case c.Locks != nil:
		r := c.Locks
		return cmp.Or(checkText("prefix", r.Prefix, MaxNameBytes), checkText("after", r.After, MaxNameBytes), checkPageSize(r.Limit))
	case c.Top != nil:
		return c.Top.check()
	case c.Events != nil:
		return cmp.Or(checkText("prefix", c.Events.Prefix, MaxNameBytes), checkRevision(c.Events.After), checkPageSize(c.Events.Limit))
	}
	if r := cmp.Or(c.Release, c.Renew, c.RenewSession, c.CloseSession, c.Session, c.Claim); r != nil {
		return checkID(r.ID)
	}
	return invalid("calls", `must each name one call, as in {"release":{"id":"…"}}`)
}

func (r *AcquireRequest) check() *Error {
	shared, inSession := r.Mode == Shared, r.Session != ""
	return cmp.Or(
		r.checkNames(),
		checkOptionalID("id", r.ID),
		checkOptionalID("session", r.Session),
		checkMs("ttl_ms", r.TTLMs, MinTTL),
		checkMs("wait_ms", &r.WaitMs, 0),
		checkMs("min_hold_ms", &r.MinHoldMs, 0),
		checkMs("max_hold_ms", r.MaxHoldMs, time.Millisecond),
		checkRange("limit", r.Limit, 1, maxLimit),
		r.checkPermits(),
		checkRange("priority", &r.Priority, -maxPriority, maxPriority),
		checkText("owner", r.Owner, MaxLabelBytes),
		checkText("label", r.Label, MaxLabelBytes),
		checkText("value", r.Value, MaxValueBytes),
		refuse(r.Mode != "" && r.Mode != Exclusive && !shared, "mode", `must be "exclusive" or "shared"`),
		refuse(r.TTLMs != nil && inSession, "ttl_ms", "cannot go with session: the claim uses the session's lease"),
		refuse(r.MaxHoldMs != nil && inSession, "max_hold_ms", "cannot go with session: give the claim a ttl_ms of its own"),
		refuse(r.Limit != nil && !shared, "limit", `needs "mode":"shared"`),
		refuse(r.Owner != "" && !inSession, "owner", "needs session"),
		refuse(r.MinHoldMs > 0 && (shared || r.Owner != ""), "min_hold_ms", "is for exclusive claims with no owner"),
	)
}

func (r *AcquireRequest) checkPermits() *Error {
	switch {
	case r.Permits == nil:
		return nil
	case r.Limit == nil:
		return invalid("permits", "needs limit, the size of the semaphore")
	case *r.Permits < 1 || *r.Permits > *r.Limit:
		return invalid("permits", fmt.Sprintf("must be from 1 to limit, which is %d, not %d", *r.Limit, *r.Permits))
	}
	return nil
}

func (r *RenewRequest) check() *Error {
	var badValue *Error
	if r.Value != nil {
		badValue = checkText("value", *r.Value, MaxValueBytes)
	}
	return cmp.Or(
		checkID(r.ID),
		checkMs("ttl_ms", r.TTLMs, MinTTL),
		badValue,
		refuse(r.Seq != nil && (*r.Seq == 0 || *r.Seq > MaxToken), "seq", "must be a whole number from 1 to 2^53-1"),
		refuse(r.Seq != nil && r.TTLMs == nil && r.Value == nil, "seq", "numbers a change, so it needs ttl_ms or value"),
	)
}

func (r *AcquireRequest) checkNames() *Error {
	switch {
	case r.Locks == nil:
		return checkName("lock", r.Lock)
	case r.Lock != "":
		return invalid("locks", "cannot go with lock: give one or the other")
	case len(r.Locks) == 0 || len(r.Locks) > MaxLocksPerClaim:
		return invalid("locks", fmt.Sprintf("must list 1 to %d names, not %d", MaxLocksPerClaim, len(r.Locks)))
	}
	for i, name := range r.Locks {
		if err := checkName("locks", name); err != nil {
			return err
		}
		if slices.Contains(r.Locks[:i], name) {
			return invalid("locks", fmt.Sprintf("names %q twice", name))
		}
	}
	return nil
}

func checkName(field, name string) *Error {
	if name == "" {
		return invalid(field, fmt.Sprintf("needs a lock's name, of 1 to %d bytes", MaxNameBytes))
	}
	return cmp.Or(
		checkText(field, name, MaxNameBytes),
		refuse(strings.ContainsFunc(name, unicode.IsControl), field, "must not hold a control character, such as a line break or a tab"),
		refuse(strings.TrimFunc(name, isBlank) != name, field, "must not begin or end with white space or a byte-order mark"),
	)
}

// isBlank counts the byte-order mark too: a name read from a file that starts
// with one would look like another lock's, and exclude nobody.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }

func checkText(field, text string, maxBytes int) *Error {
	if len(text) > maxBytes {
		return invalid(field, fmt.Sprintf("must be at most %d bytes, not %d", maxBytes, len(text)))
	}
	return refuse(!utf8.ValidString(text), field, "must be valid UTF-8")
}

func checkID(id string) *Error {
	return cmp.Or(refuse(id == "", "id", "is required"), checkOptionalID("id", id))
}

func checkOptionalID(field, id string) *Error {
	if id != "" && (len(id) < minIDLength || len(id) > maxIDLength || strings.ContainsFunc(id, notInID)) {
		return invalid(field, fmt.Sprintf("must be %d to %d characters from A-Z, a-z, 0-9, _ and -, such as a UUID", minIDLength, maxIDLength))
	}
	return nil
}

func notInID(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
}

func checkToken(token uint64) *Error {
	return refuse(token == 0 || token > MaxToken, "token", "must be a grant's token: a whole number from 1 to 2^53-1")
}

func checkRevision(after *uint64) *Error {
	return refuse(after != nil && *after > math.MaxInt64, "after", "is far out of range: it must be a revision from an earlier answer")
}

func checkPageSize(size *int64) *Error { return checkRange("limit", size, 1, MaxPageSize) }

func checkMs(field string, ms *int64, least time.Duration) *Error {
	err := checkRange(field, ms, least.Milliseconds(), MaxDuration.Milliseconds())
	if err != nil {
		err.Message += " (milliseconds, up to 7 days)"
	}
	return err
}

func checkRange(field string, n *int64, least, most int64) *Error {
	if n != nil && (*n < least || *n > most) {
		return invalid(field, fmt.Sprintf("must be from %d to %d, not %d", least, most, *n))
	}
	return nil
}

func refuse(broken bool, field, rule string) *Error {
	if broken {
		return invalid(field, rule)
	}
	return nil
}

func invalid(field, rule string) *Error {
	return &Error{Code: CodeInvalid, Field: field, Message: field + " " + rule}
}
