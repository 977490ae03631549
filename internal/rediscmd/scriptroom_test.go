package rediscmd

import (
	"fmt"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/testing/must"
)

func TestEvalLeavesRoomForScriptLoad(t *testing.T) {
	const sha = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db" // of "return 1"
	s, source := newStore(t), strings.Repeat(" ", keyspace.MaxScriptBytes)
	for i := range keyspace.MaxLoadedScriptBytes / 2 / len(source) {
		entry := s.entry()
		draft := s.state.Draft(entry)
		_, _ = draft.Once(keyspace.Caller{}, &keyspace.Batch{Conn: fmt.Sprint(i), Seq: 1}, func() []string {
			must.Do(t, draft.Atomically(func() error { return draft.LoadScript(fmt.Sprintf("%040d", i), source) }))
			return nil
		})
		s.state.Apply(1, entry)
	}
	s.want(":1", "EVAL", "return 1", "0")
	s.want("-NOSCRIPT...", "EVALSHA", sha, "0")
	s.do("SCRIPT", "LOAD", "return 1")
	s.want(":1", "EVALSHA", sha, "0")
}
