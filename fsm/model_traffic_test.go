package fsm_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

const (
	noBudget = 1 << 30
	// A run stays within the two minutes for which ended ids are remembered.
	longestRun = 115 * time.Second
	tick       = 100 * time.Millisecond
)

var lockNames = []string{"a", "b", "c", "d", "e", "f"}

// TestMain fixes the seed, so that a run can be repeated. To explore, pass
// -rapid.seed=0 (a random one) and -rapid.checks=100000.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "100", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// traffic draws entries. Each run draws its own mix first: one blend of
// everything would seldom build a deep queue, a full semaphore or a long cycle.
type traffic struct {
	t     *rapid.T
	mix   mix
	names []string // of the locks

	// format is that of the next entry. It rises to 2 after switchAfter more.
	format, switchAfter int

	term     uint64
	now      time.Duration
	acquires []fsm.Command
	revokes  []fsm.Command
	changes  []fsm.Command
	sessions []string

	// What results have shown, so that commands can aim at live things.
	tokens      []uint64
	granted     []string          // and not yet released
	waitingFor  map[string]string // a session and owner's latest wait
	sessionLost bool
}

// mix gives chances in percent.
type mix struct {
	Locks                                                     int
	Session, Owner, Shared, Limit, Multi, Priority, Hold, Key int
	Short, Release, Time, Change                              int
}

func newTraffic(t *rapid.T) *traffic {
	draw := func(choices ...int) int { return choices[even(t, len(choices))] }
	g := &traffic{t: t, names: lockNames, waitingFor: map[string]string{}, sessionLost: true, mix: mix{
		Locks: draw(1, 2, 3, 4, 4), Session: draw(0, 50, 90, 100), Owner: draw(30, 90, 100),
		Shared: draw(0, 30, 60, 90), Limit: draw(0, 0, 30, 80), Multi: draw(0, 20, 60), Priority: draw(0, 50),
		Hold: draw(0, 40), Key: draw(0, 0, 10), Short: draw(0, 10, 60), Release: draw(10, 30), Time: draw(5, 40),
		Change: draw(3, 3, 25),
	}}
	if g.chance(35) { // owners that hold one thing and wait for another
		g.mix.Locks, g.mix.Session, g.mix.Owner, g.mix.Shared = len(lockNames), 90, 95, draw(0, 30)
		g.mix.Multi, g.mix.Short, g.mix.Time, g.mix.Release = draw(0, 30), 0, 5, 10
	}
	g.format, g.switchAfter = 1, draw(0, 0, 10, 40, 1000)
	t.Logf("%+v", g.mix)
	return g
}

// even draws from 0 to n-1 with near equal chances. Rapid's own ranges favour
// small numbers, which would undo the mix.
func even(t *rapid.T, n int) int {
	return int(rapid.Uint64().Draw(t, "") * 0x9E3779B97F4A7C15 >> 33 % uint64(n))
}

func (g *traffic) chance(percent int) bool { return even(g.t, 100) >= 100-percent }

func (g *traffic) ticks(least, most int) time.Duration {
	return time.Duration(least+even(g.t, most-least+1)) * tick
}

func (g *traffic) span() time.Duration {
	if g.chance(g.mix.Short) {
		return g.ticks(5, 30)
	}
	return g.ticks(400, 410)
}

// recent picks one of the last few, which are the likeliest to be live.
func recent[T any](g *traffic, from []T, few int) T {
	return from[len(from)-1-even(g.t, min(few, len(from)))]
}

func (g *traffic) entry() *fsm.Entry {
	if g.switchAfter--; g.switchAfter < 0 {
		g.format = 2
	}
	e := &fsm.Entry{Format: g.format, Term: g.term, Wall: 1000 + g.now.Microseconds(), Budget: noBudget, MaxClaims: 1000}
	if g.term == 0 || g.chance(2) {
		g.term++
		e.Term, e.Open = g.term, true
		if g.chance(30) {
			e.TokenFloor = uint64(even(g.t, 3000))
		}
		if g.chance(10) {
			e.HoldOff = g.ticks(1, 3)
		}
		return e
	}
	if g.chance(g.mix.Time) {
		g.now = min(g.now+g.ticks(1, 20), longestRun)
	}
	e.Time = g.now
	for range []int{1, 1, 1, 2, 4, 0}[even(g.t, 6)] {
		cmd := g.command()
		cmd.Caller = fsm.Caller{Key: "usual"}
		if g.chance(g.mix.Key) {
			cmd.Caller = fsm.Caller{Key: "other", Admin: g.chance(50)}
		}
		e.Commands = append(e.Commands, cmd)
	}
	return e
}

func (g *traffic) command() fsm.Command {
	switch {
	case g.sessionLost || g.chance(2):
		g.sessionLost = false
		g.sessions = append(g.sessions, fmt.Sprint("s", len(g.sessions)))
		return fsm.Command{Op: fsm.OpOpenSession, ID: recent(g, g.sessions, 1), TTL: g.span()}
	case len(g.acquires) == 0:
		return g.acquire()
	case len(g.granted) > 0 && g.chance(g.mix.Release):
		i := even(g.t, len(g.granted))
		id := g.granted[i]
		g.granted = slices.Delete(g.granted, i, i+1)
		return fsm.Command{Op: fsm.OpRelease, ID: id}
	case g.chance(g.mix.Release / 2):
		return fsm.Command{Op: fsm.OpRelease, ID: recent(g, g.acquires, 12).ID}
	case g.format == 2 && g.chance(g.mix.Change):
		return g.change()
	case g.chance(65):
		return g.acquire()
	}
	claim, session := recent(g, g.acquires, 8), recent(g, g.sessions, 3)
	switch even(g.t, 12) {
	case 0, 1:
		return fsm.Command{Op: fsm.OpRenew, ID: claim.ID}
	case 2, 3:
		return fsm.Command{Op: fsm.OpDisconnect, ID: claim.ID}
	case 4:
		return fsm.Command{Op: fsm.OpRenewSession, ID: session}
	case 5:
		op := []fsm.Op{fsm.OpOpenSession, fsm.OpOpenSession, fsm.OpCloseSession}[even(g.t, 3)]
		return fsm.Command{Op: op, ID: session, TTL: g.span()}
	case 6, 7:
		return g.revoke()
	case 8: // a release that overtakes its acquire
		return fsm.Command{Op: fsm.OpRelease, ID: fmt.Sprint("c", len(g.acquires))}
	}
	return g.repeat(claim)
}

func (g *traffic) acquire() fsm.Command {
	id := fmt.Sprint("c", len(g.acquires))
	cmd := fsm.Command{Op: fsm.OpAcquire, ID: id, Label: id, Value: "value of " + id, Locks: g.locks(), Shared: g.chance(g.mix.Shared)}
	if !g.chance(10) {
		cmd.Wait = g.span()
	}
	if g.chance(g.mix.Session) {
		if cmd.Session = recent(g, g.sessions, 1+even(g.t, 2)); g.chance(g.mix.Owner) {
			cmd.Owner = g.owner(cmd.Session)
		}
	} else if cmd.TTL = g.span(); g.chance(g.mix.Hold) {
		cmd.MaxHold = g.ticks(1, 40)
	}
	if cmd.Shared && g.chance(g.mix.Limit) {
		cmd.Limit = int32(1 + even(g.t, 3))
		if g.format == 2 && g.chance(60) {
			cmd.Limit += 2
			cmd.Permits = int32(even(g.t, 4))
		}
	}
	if !cmd.Shared && cmd.Owner == "" && g.chance(g.mix.Hold) {
		cmd.MinHold = g.ticks(1, 40)
	}
	if g.chance(g.mix.Priority) {
		cmd.Priority = int32(even(g.t, 4) - 1)
	}
	g.acquires = append(g.acquires, cmd)
	return cmd
}

// owner prefers one that is not waiting, since a second wait is just refused.
func (g *traffic) owner(session string) (name string) {
	for range 4 {
		if name = fmt.Sprint("o", even(g.t, 5)); g.waitingFor[session+name] == "" {
			return name
		}
	}
	if g.chance(70) {
		return ""
	}
	return name
}

func (g *traffic) locks() (locks []string) {
	for len(locks) == 0 || g.chance(g.mix.Multi) {
		name := g.names[even(g.t, g.mix.Locks)]
		if slices.Contains(locks, name) {
			break
		}
		locks = append(locks, name)
	}
	return locks
}

// repeat sends an acquire again, with its locks reordered or replaced.
func (g *traffic) repeat(cmd fsm.Command) fsm.Command {
	cmd.Locks, cmd.Wait = slices.Clone(cmd.Locks), g.span()
	if slices.Reverse(cmd.Locks); g.chance(15) {
		cmd.Locks = g.locks()
	}
	if cmd.Permits > 0 && g.chance(30) {
		cmd.Permits--
	}
	return cmd
}

// change gives a claim a new TTL or value. It may instead be a late duplicate of
// an earlier change, or take that one's number.
func (g *traffic) change() fsm.Command {
	cmd := fsm.Command{Op: fsm.OpRenew, ID: recent(g, g.acquires, 8).ID}
	if len(g.granted) > 0 && g.chance(80) {
		cmd.ID = recent(g, g.granted, 2)
	}
	cmd.Change.Seq = uint64(len(g.changes) + 1)
	if len(g.changes) > 0 && g.chance(40) {
		earlier := recent(g, g.changes, 4)
		if g.chance(70) {
			return earlier
		}
		cmd.ID, cmd.Change.Seq = earlier.ID, earlier.Change.Seq
	}
	if g.chance(50) {
		cmd.Change.TTL = []time.Duration{g.span(), g.ticks(5, 30)}[even(g.t, 2)]
	}
	if cmd.Change.TTL == 0 || g.chance(30) {
		cmd.Change.Value = new([]string{"", "x", "y", "z"}[even(g.t, 4)])
	}
	g.changes = append(g.changes, cmd)
	return cmd
}

func (g *traffic) revoke() fsm.Command {
	cmd := fsm.Command{Op: fsm.OpRevoke, ID: fmt.Sprint("r", len(g.revokes)), Locks: g.locks()[:1], Token: 1, Reason: "stuck", By: "ops"}
	if len(g.tokens) > 0 {
		cmd.Token = recent(g, g.tokens, 3)
	}
	if len(g.revokes) > 0 && g.chance(20) {
		cmd.ID = recent(g, g.revokes, 1).ID
	}
	g.revokes = append(g.revokes, cmd)
	return cmd
}

func (g *traffic) learn(e *fsm.Entry, out fsm.Output) {
	for i, r := range out.Results {
		switch cmd := e.Commands[i]; {
		case cmd.Op != fsm.OpAcquire:
		case r.Waiting:
			g.waitingFor[cmd.Session+cmd.Owner] = cmd.ID
		case r.Token != 0:
			g.tokens, g.granted = append(g.tokens, r.Token), append(g.granted, cmd.ID)
		case r.Refusal != nil && r.Refusal.Reason == api.ReasonSessionEnded:
			g.sessionLost = true
		}
	}
	for _, s := range out.Settled {
		maps.DeleteFunc(g.waitingFor, func(_, id string) bool { return id == s.ID })
		if s.Token != 0 {
			g.tokens, g.granted = append(g.tokens, s.Token), append(g.granted, s.ID)
		}
	}
}

// run draws a run's entries, and ends with one by which everything is overdue.
func (g *traffic) run(step func(*fsm.Entry) fsm.Output) {
	for range 1 + even(g.t, 120) {
		e := g.entry()
		g.t.Logf("%+v", e)
		g.learn(e, step(e))
	}
	step(&fsm.Entry{Term: g.term, Time: time.Hour, Budget: noBudget})
}
