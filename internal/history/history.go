// Package history answers questions about the past from a sequence of events,
// which comes from the cluster or from an audit log. Either can lack events, so
// the sequence marks each gap, and an answer says when a gap makes it doubtful.
package history

import (
	"time"

	"github.com/picketlock/picket/api"
)

// Entry is an event or, if Gap is set, a place where events are missing.
type Entry struct {
	Event api.Event
	Gap   *Gap
}

// Gap is a time whose events are unknown.
type Gap struct {
	// From is the time of the event before the gap. It is zero if there is none:
	// the sequence begins later than the cluster did.
	From time.Time
	// To and Revision are those of the event after the gap.
	To       time.Time
	Revision uint64
	// Cause is empty if it is not known.
	Cause string
}
