// Package audit writes a node's events to a file of JSON lines, and reads such
// files back.
//
// The writer follows the node's history as an event stream does, behind the
// commit path, so a slow disk delays no call. The history is its only buffer.
// After a restart it goes on from the file's last revision. If the history has
// moved past that, it writes a line that marks the gap.
//
// The file is not synced. Lines that a power cut loses are written again from
// the history.
package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"
	"unicode"

	"github.com/picketlock/picket/api"
)

const gapType = "gap"

// eventLine is an event, as the API gives it, and the id of its cluster. Events
// have no id of a claim or a session, so the file has no secret.
type eventLine struct {
	api.Event
	Cluster string `json:"cluster"`
}

// gapLine comes before the first event after a gap.
type gapLine struct {
	Type    string    `json:"type"`
	Time    time.Time `json:"time"` // of that event
	Cluster string    `json:"cluster"`
	// The missing revisions. They are zero if the history was replaced.
	First uint64 `json:"first_missing,omitzero"`
	Last  uint64 `json:"last_missing,omitzero"`
	Cause string `json:"cause"`
}

// anyLine decodes both kinds of line.
type anyLine struct {
	eventLine
	Cause string `json:"cause"`
}

func parseLine(text []byte) (line anyLine, ok bool) {
	err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &line)
	return line, err == nil && (line.Type == gapType || line.Revision > 0 && !line.Time.IsZero())
}

// appendLine adds v as one line. It also escapes the control characters that JSON
// allows, so that a label cannot steer the terminal of somebody who prints the file.
func appendLine(lines *bytes.Buffer, v any) {
	encoded, _ := json.Marshal(v) // fails only for a year beyond 9999
	isControl := func(r rune) bool { return r >= unicode.MaxASCII && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
	if !bytes.ContainsFunc(encoded, isControl) {
		lines.Write(encoded)
	} else {
		for _, r := range string(encoded) {
			if isControl(r) {
				fmt.Fprintf(lines, `\u%04x`, r)
			} else {
				lines.WriteRune(r)
			}
		}
	}
	lines.WriteByte('\n')
}
