package fsm_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/picketlock/picket/fsm"
)

var rewrite = flag.Bool("rewrite", false, "replace the expected output in testdata/scripts")

// TestScripts runs each file of testdata/scripts. A line at the margin is one
// entry, or one read; the indented lines below it are what must come back.
//
//	acquire A a,b ttl=10s      a command, its id, then its locks and options
//	+5s renew A; release B     time passes, then one entry has two commands
//	+5s                        an empty entry
//	open hold-off=1s           a new term; the first is implied
//	reopen                     an entry that opens the same term again
//	set budget=1               for later entries
//	show a                     a read: show, validate, claim, events, format or next
//
// Each script runs twice: the second time, the state is rebuilt from a snapshot
// after every line.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/scripts/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no scripts: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			want := strings.ReplaceAll(string(data), "\r\n", "\n")
			if *rewrite {
				want = newScript(t).play(want, false)
				if err := os.WriteFile(path, []byte(want), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			for _, rebuild := range []bool{false, true} {
				if diff := gocmp.Diff(want, newScript(t).play(want, rebuild)); diff != "" {
					t.Fatalf("with rebuilding %t (-want +got):\n%s", rebuild, diff)
				}
			}
		})
	}
}

type script struct {
	t         testing.TB
	state     *fsm.State
	term      uint64
	now       time.Duration
	budget    int
	maxClaims int
	format    int
	seen      uint64   // the revision that "events" has shown
	log       [][]byte // every entry so far
	out       strings.Builder
}

func newScript(t testing.TB) *script {
	return &script{t: t, state: fsm.New(), budget: noBudget, maxClaims: 1000}
}

// play returns the text with its output replaced by what really came back.
func (s *script) play(text string, rebuild bool) string {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		s.out.WriteString(line)
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if s.line(line); rebuild {
			s.state = restored(s.t, written(s.t, s.state.Snapshot()))
		}
	}
	return s.out.String()
}

func (s *script) line(line string) {
	words := strings.Fields(line)
	switch words[0] {
	case "show":
		s.show(words[1])
	case "validate":
		s.validate(words[1], words[2])
	case "claim":
		s.claim(words[1])
	case "events":
		s.events()
	case "format":
		s.say("%d", s.state.Format())
	case "next":
		at, ok := s.state.NextDeadline()
		s.say("%v %t", at, ok)
	case "set":
		s.options(words[1:], func(f *flag.FlagSet) {
			f.IntVar(&s.budget, "budget", s.budget, "")
			f.IntVar(&s.format, "format", s.format, "")
			f.IntVar(&s.maxClaims, "max-claims", s.maxClaims, "")
		})
	case "reopen":
		s.term--
		fallthrough
	case "open":
		s.open(words[1:])
	default:
		s.entry(line)
	}
}

func (s *script) options(words []string, define func(*flag.FlagSet)) {
	f := flag.NewFlagSet("", flag.ContinueOnError)
	define(f)
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		if err := f.Set(name, cmp.Or(value, "true")); err != nil {
			s.t.Fatal(err)
		}
	}
}

func (s *script) open(words []string) {
	s.term++
	e := &fsm.Entry{Term: s.term, Open: true}
	s.options(words, func(f *flag.FlagSet) {
		f.Int64Var(&e.Wall, "wall", 0, "")
		f.Uint64Var(&e.TokenFloor, "floor", 0, "")
		f.DurationVar(&e.HoldOff, "hold-off", 0, "")
	})
	s.apply(s.term, e)
}

// entry applies a line of commands. After "stale" it was stamped in the term
// before the one that logged it.
func (s *script) entry(line string) {
	if s.term == 0 {
		s.open(nil)
	}
	e := &fsm.Entry{Term: s.term, Time: s.now}
	line, stale := strings.CutPrefix(line, "stale ")
	if strings.HasPrefix(line, "+") {
		step, rest, _ := strings.Cut(line, " ")
		passed, err := time.ParseDuration(step)
		if err != nil {
			s.t.Fatal(err)
		}
		e.Time, line = s.now+passed, rest
	}
	for text := range strings.SplitSeq(line, ";") {
		if words := strings.Fields(text); len(words) > 0 {
			cmd := s.command(words)
			if refusal := cmd.Check(max(s.format, 1)); refusal != nil {
				s.say("%s: not logged, for its %s: %s", cmd.ID, refusal.Field, refusal.Message)
				continue
			}
			e.Commands = append(e.Commands, cmd)
		}
	}
	if stale {
		e.Term--
	}
	s.apply(s.term, e)
}

func (s *script) command(words []string) fsm.Command {
	cmd := fsm.Command{ID: words[1], Op: map[string]fsm.Op{
		"acquire": fsm.OpAcquire, "release": fsm.OpRelease, "renew": fsm.OpRenew, "revoke": fsm.OpRevoke,
		"disconnect": fsm.OpDisconnect, "session": fsm.OpOpenSession, "renew-session": fsm.OpRenewSession, "close": fsm.OpCloseSession,
	}[words[0]]}
	if words = words[2:]; cmd.Op == fsm.OpAcquire || cmd.Op == fsm.OpRevoke {
		cmd.Locks, words = strings.Split(words[0], ","), words[1:]
	}
	var limit, priority, permits int
	s.options(words, func(f *flag.FlagSet) {
		f.DurationVar(&cmd.TTL, "ttl", 30*time.Second, "")
		f.DurationVar(&cmd.Wait, "wait", 0, "")
		f.DurationVar(&cmd.MinHold, "min-hold", 0, "")
		f.DurationVar(&cmd.MaxHold, "max-hold", 0, "")
		f.BoolVar(&cmd.Shared, "shared", false, "")
		f.IntVar(&limit, "limit", 0, "")
		f.IntVar(&permits, "permits", 0, "")
		f.Uint64Var(&cmd.Change.Seq, "seq", 0, "")
		f.DurationVar(&cmd.Change.TTL, "new-ttl", 0, "")
		f.Func("new-value", "", func(value string) error {
			cmd.Change.Value = new(strings.Trim(value, `"`))
			return nil
		})
		f.IntVar(&priority, "priority", 0, "")
		f.StringVar(&cmd.Session, "session", "", "")
		f.StringVar(&cmd.Owner, "owner", "", "")
		f.StringVar(&cmd.Value, "value", "", "")
		f.StringVar(&cmd.Caller.Key, "key", "", "")
		f.BoolVar(&cmd.Caller.Admin, "admin", false, "")
		f.Uint64Var(&cmd.Token, "token", 0, "")
		f.StringVar(&cmd.Reason, "reason", "", "")
		f.StringVar(&cmd.By, "by", "", "")
	})
	cmd.Label, cmd.Limit, cmd.Priority, cmd.Permits = cmd.ID, int32(limit), int32(priority), int32(permits)
	return cmd
}

func (s *script) apply(term uint64, e *fsm.Entry) {
	e.Budget, e.MaxClaims, e.Format = s.budget, s.maxClaims, s.format
	data := e.Encode()
	logged, err := fsm.DecodeEntry(data)
	if err != nil {
		s.t.Fatal(err)
	}
	out := s.state.Apply(term, logged)
	if err := s.state.Check(); err != nil {
		s.t.Fatalf("%s%v", &s.out, err)
	}
	if s.now = s.state.Now(); out.Ignored {
		s.say("ignored")
		return
	}
	s.log = append(s.log, data)
	for i, r := range out.Results {
		s.say("%s: %s", e.Commands[i].ID, describe(r))
	}
	for _, settled := range out.Settled {
		s.say("-> %s: %s", settled.ID, describe(settled.Result))
	}
}

func (s *script) say(format string, args ...any) {
	fmt.Fprintf(&s.out, "  "+format+"\n", args...)
}
