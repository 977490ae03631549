package api

import "cmp"

// TopOrder is the figure by which GET /v1/top ranks locks and keys.
type TopOrder string

// The orders.
const (
	ByWaiters  TopOrder = "waiters"
	ByWaitTime TopOrder = "wait_time"
	ByGrants   TopOrder = "grants"
	ByRefusals TopOrder = "refusals"
)

const maxTopRows = 100

// TopRequest is the query of GET /v1/top.
type TopRequest struct {
	// By is ByWaiters if it is empty.
	By     TopOrder `json:"by,omitempty"`
	Prefix string   `json:"prefix,omitempty"`
	// Key counts only the claims and calls of the API key with this name.
	Key string `json:"key,omitempty"`
	// Limit is the most locks, and the most keys, to list; nil means 20.
	Limit *int64 `json:"limit,omitempty"`
}

func (r *TopRequest) check() *Error {
	known := r.By == "" || r.By == ByWaiters || r.By == ByWaitTime || r.By == ByGrants || r.By == ByRefusals
	return cmp.Or(
		refuse(!known, "by", "must be waiters, wait_time, grants or refusals"),
		checkText("prefix", r.Prefix, MaxNameBytes),
		checkText("key", r.Key, MaxLabelBytes),
		checkRange("limit", r.Limit, 1, maxTopRows),
	)
}

// Top lists the busiest locks and API keys, in falling order.
type Top struct {
	By    TopOrder `json:"by"`
	Locks []TopRow `json:"locks"`
	// Keys is empty if the cluster has no API keys.
	Keys []TopRow `json:"keys"`
	// WindowMs is how far back grants and finished waits are counted.
	WindowMs int64 `json:"window_ms"`
	// RefusalsWindowMs is the same for refusals, which a new leader counts from zero.
	RefusalsWindowMs int64 `json:"refusals_window_ms"`
	// Approximate says that too many locks were in use to count each one. Figures
	// may then be too low, and locks with little activity may be missing.
	Approximate bool `json:"approximate,omitzero"`
}

// TopRow is the activity of one lock or one API key.
type TopRow struct {
	Name string `json:"name"`
	// Waiters is the number of claims that wait now.
	Waiters int64 `json:"waiters"`
	// WaitTimeMs sums the waits that ended in the window and those that are still
	// open, each from its start.
	WaitTimeMs int64 `json:"wait_time_ms"`
	Grants     int64 `json:"grants"`
	Refusals   int64 `json:"refusals"`
	// Holder is a lock's first holder, without its value.
	Holder *Holder `json:"holder,omitempty"`
}
