package rediscmd

import (
	"bufio"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/testing/redistest"
)

// store is a Runner on a real state machine. Each batch is one entry, at the time now.
type store struct {
	t      testing.TB
	state  *fsm.State
	runner *Runner
	access Access
	quota  int
	batch  keyspace.Batch
	now    time.Duration

	// These are the last entry's.
	output fsm.Output
	spent  int
}

func newStore(t testing.TB) *store {
	s := &store{t: t, state: fsm.New(), runner: NewRunner(), access: Access{Key: &keys.Key{Role: keys.Admin}}, batch: keyspace.Batch{Conn: "connection"}}
	s.state.Apply(1, &fsm.Entry{Term: 1, Open: true, Format: 2, Budget: 1000, TokenFloor: firstToken})
	return s
}

// firstToken has 16 digits, like a real one.
const firstToken = 1_800_000_000_000_000

func (s *store) entry() *fsm.Entry {
	return &fsm.Entry{Term: 1, Format: 2, Time: s.now, Budget: 1000, MaxClaims: 100_000}
}

func (s *store) run(commands ...[]string) []string {
	s.t.Helper()
	s.batch.Seq++
	s.batch.Since, s.batch.Commands = s.state.Now(), commands
	entry, budget := s.entry(), EntryBudget
	draft := s.state.Draft(entry)
	var caller keyspace.Caller
	if s.access.Key != nil {
		caller = keyspace.Caller{Key: s.access.Key.Name, ClaimQuota: s.quota}
	}
	replies, err := draft.Once(caller, &s.batch, func() []string { return s.runner.Run(draft, s.access, &s.batch, &budget) })
	if err != nil {
		s.t.Fatal(err)
	}
	s.output, s.spent = s.state.Apply(1, entry), EntryBudget-budget
	return replies
}

// do returns a command's reply in the form of redistest.Format.
func (s *store) do(command ...string) string {
	s.t.Helper()
	reply, err := redistest.ReadValue(bufio.NewReader(strings.NewReader(s.run(command)[0])))
	if err != nil {
		s.t.Fatal(err)
	}
	return redistest.Format(reply)
}

// want checks a reply. A want that ends in "..." gives only the beginning.
func (s *store) want(want string, command ...string) {
	s.t.Helper()
	prefix, open := strings.CutSuffix(want, "...")
	if got := s.do(command...); got != want && (!open || !strings.HasPrefix(got, prefix)) {
		s.t.Errorf("%.200q: got %.300s, want %s", command, got, want)
	}
}

// transcript checks lines of the form "COMMAND ARG => reply".
func (s *store) transcript(lines string) {
	s.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		command, want, _ := strings.Cut(line, "=>")
		s.want(strings.TrimSpace(want), strings.Fields(command)...)
	}
}
