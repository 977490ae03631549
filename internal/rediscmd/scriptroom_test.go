package rediscmd

import (
	"strconv"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/keyspace"
)

func TestEvalLeavesRoomForScriptLoad(t *testing.T) {
	s := newStore(t)
	comment := " --" + strings.Repeat("x", keyspace.MaxScriptBytes-100)
	for i := range keyspace.MaxLoadedScriptBytes / keyspace.MaxScriptBytes {
		s.want(":"+strconv.Itoa(i), "EVAL", "return "+strconv.Itoa(i)+comment, "0")
	}
	if reply := s.do("SCRIPT", "LOAD", "return 'unlock'"+comment); strings.HasPrefix(reply, "-") {
		t.Fatalf("SCRIPT LOAD got %s", reply)
	}
}
