package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/picketlock/picket/internal/testing/must"
)

// The fixture was written by the first release with an audit log, that of cluster
// format 2. Never make it again.
const fixture = "testdata/format-2.jsonl"

func TestReleasedLogIsReadWhole(t *testing.T) {
	var stored, read []map[string]any
	decode := func(text []byte) (fields map[string]any) {
		must.Do(t, json.Unmarshal(text, &fields))
		delete(fields, "cluster")
		return fields
	}
	for line := range bytes.Lines(must.Get(os.ReadFile(fixture))) {
		if fields := decode(line); fields["type"] != gapType {
			stored = append(stored, fields)
		}
	}
	var summary []string
	for entry, err := range Read(fixture) {
		must.Do(t, err)
		if entry.Gap != nil {
			summary = append(summary, fmt.Sprintf("(gap before %d: %s)", entry.Gap.Revision, entry.Gap.Cause))
			continue
		}
		summary, read = append(summary, string(entry.Event.Type)), append(read, decode(must.Get(json.Marshal(entry.Event))))
	}
	if diff := cmp.Diff(stored, read); diff != "" {
		t.Errorf("events (-stored +read):\n%s", diff)
	}
	const want = "(gap before 3: the audit log was turned on later) " +
		"granted granted queued granted granted left ended updated freed ended ended granted ended"
	if got := strings.Join(summary, " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
