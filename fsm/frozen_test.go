package fsm_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/picketlock/picket/fsm"
)

// A frozen log is a gzip file of records, each a frozenHeader and an entry.
// Those of each format were written by the rules of the release that brought it.
// Never make them again: if one fails, this release would disagree with a released
// node about the same log.
type frozenHeader struct {
	LogTerm uint16
	Size    uint16
	Hash    uint32 // entryHash, after the entry
}

const (
	frozenLogs    = 9
	frozenEntries = 400
)

var freeze = flag.String("freeze", "", "write frozen logs and snapshots of the newest format into this folder")

// TestFrozenLogsReplay holds today's rules to those of each release, down to how
// work is counted. Each entry must also encode to the bytes that it came from.
func TestFrozenLogsReplay(t *testing.T) {
	for folder, count := range map[string]int{"format1": 12, "format2": frozenLogs} {
		paths, err := filepath.Glob("testdata/" + folder + "/log*.gz")
		if err != nil || len(paths) != count {
			t.Fatalf("found %d logs in %s: %v", len(paths), folder, err)
		}
		for _, path := range paths {
			replayFrozen(t, path)
		}
	}
}

func replayFrozen(t *testing.T, path string) {
	log, err := gzip.NewReader(bytes.NewReader(readFile(t, path)))
	if err != nil {
		t.Fatal(err)
	}
	state := fsm.New()
	for i := range frozenEntries {
		header, data, err := readFrozen(log)
		if err != nil {
			t.Fatalf("%s, entry %d: %v", path, i, err)
		}
		e, err := fsm.DecodeEntry(data)
		if err != nil || !bytes.Equal(e.Encode(), data) {
			t.Fatalf("%s, entry %d does not decode and encode as it did: %v", path, i, err)
		}
		if out := state.Apply(uint64(header.LogTerm), e); entryHash(t, state, e, out) != header.Hash {
			t.Fatalf("%s diverges at entry %d:\n%+v\n%+v", path, i, e, out)
		}
		if i%100 == 50 {
			state = restored(t, written(t, state.Snapshot()))
		}
	}
}

func readFrozen(log io.Reader) (header frozenHeader, data []byte, err error) {
	if err := binary.Read(log, binary.LittleEndian, &header); err != nil {
		return header, nil, err
	}
	data = make([]byte, header.Size)
	_, err = io.ReadFull(log, data)
	return header, data, err
}

// entryHash covers the state, as the bytes of its snapshot, and the entry's
// output. It names each field of the output, so that fields added later and the
// wording of messages stay out.
func entryHash(t fataler, state *fsm.State, e *fsm.Entry, out fsm.Output) uint32 {
	hash := crc32.NewIEEE()
	hash.Write(written(t, state.Snapshot()))
	result := func(id string, r fsm.Result) {
		fmt.Fprintln(hash, id, r.Waiting, r.Deferred, r.Token, int64(r.Deadline), r.Locks, r.Claims)
		if state.Format() >= 2 {
			fmt.Fprintln(hash, int64(r.TTL), int64(r.MaxHoldEnd), r.Seq)
		}
		if err := r.Refusal; err != nil {
			fmt.Fprintln(hash, err.Code, err.Reason, err.Lock, err.Position, len(err.Holders))
			if state.Format() >= 2 {
				fmt.Fprintln(hash, err.Quota)
			}
			for _, step := range err.Cycle {
				fmt.Fprintln(hash, step.Owner, step.Label, step.WaitsFor)
			}
		}
	}
	for i, r := range out.Results {
		result(e.Commands[i].ID, r)
		if e.Commands[i].Op == fsm.OpOpenSession {
			fmt.Fprintln(hash, int64(r.TTL))
		}
	}
	for _, settled := range out.Settled {
		result(settled.ID, settled.Result)
	}
	next, due := state.NextDeadline()
	fmt.Fprintln(hash, out.Ignored, out.SessionsExpired, int64(next), due)
	if state.Format() >= 2 {
		fmt.Fprintln(hash, state.Digest(), out.DraftRefused)
		for _, message := range out.Published {
			fmt.Fprintf(hash, "%q %q\n", message.Channel, message.Text)
		}
	}
	return hash.Sum32()
}

// TestFreezeLogs writes frozen logs and snapshots when it is given -freeze. It never replaces one.
func TestFreezeLogs(t *testing.T) {
	if *freeze == "" {
		return
	}
	for seed := range frozenLogs {
		var file bytes.Buffer
		log, _ := gzip.NewWriterLevel(&file, gzip.BestCompression) // fails only for an unknown level
		_, err := log.Write(rapid.Custom(func(t *rapid.T) []byte { return drawFrozenLog(t, seed) }).Example(seed))
		if err := errors.Join(err, log.Close()); err != nil {
			t.Fatal(err)
		}
		writeFrozen(t, fmt.Sprintf("log%02d.gz", seed), file.Bytes())
	}
	writeFrozen(t, "snapshot", written(t, sampleOfFormat2(t).state.Snapshot()))
	writeFrozen(t, "snapshot-redis", written(t, sampleOfKeys(t).state.Snapshot()))
}

func writeFrozen(t *testing.T, name string, data []byte) {
	file, err := os.OpenFile(filepath.Join(*freeze, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		t.Fatal(err)
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		t.Fatal(err)
	}
}

// drawFrozenLog makes entries with more commands than their budgets allow. Some
// logs begin in the older format, and some never see a Redis command.
func drawFrozenLog(t *rapid.T, seed int) []byte {
	var log bytes.Buffer
	g, state := newTraffic(t), fsm.New()
	redis := redisTraffic{traffic: g, state: state}
	g.switchAfter = seed % 2 * 8 * seed
	if g.mix.Time = 8; seed%3 == 0 { // owners that hold several locks and wait for more
		g.names = strings.Split("abcdefghijklmnopqrstuvwxyz", "")
		g.mix = mix{Locks: 26 - 2*seed, Session: 95, Owner: 95, Shared: 8 * seed, Multi: 75, Priority: 30, Release: 30, Short: 5, Time: 8}
	} else if seed%3 == 1 { // leases of their own, with minimum and maximum holds
		g.mix.Session, g.mix.Hold, g.mix.Short, g.mix.Release = 20, 40, 60, 30
	}
	if g.mix.Change = 15; seed >= 5 { // long enough for Redis connections to be forgotten
		g.mix.Time = 22
	}
	for range frozenEntries {
		e := g.entry()
		if e.Format > state.Format() && !e.Open && seed%4 == 1 { // as a leader switches within its term
			e.Open, e.Time = true, 0
		}
		for range even(t, 4) {
			cmd := g.command()
			cmd.Caller.Key = "usual"
			e.Commands = append(e.Commands, cmd)
		}
		e.Budget, e.MaxClaims = 1+even(t, 4+2*seed), []int{1000, 1000, 1000, 12}[even(t, 4)]
		if len(g.sessions) > 0 && g.chance(4) {
			e.Commands, e.Budget = append(g.holdManyThenWait(), e.Commands...), 10+even(t, 14)
		}
		if g.format >= 2 && len(g.sessions) > 0 && g.chance(3) {
			e.Commands, e.Budget = append(g.reenterThenGrow(), e.Commands...), 10+even(t, 14)
			e.MaxBytes = state.Stats().Bytes + 4000
		} else if g.chance(20) {
			g.tightenLimits(e, state)
		}
		e.Time *= 4 // long enough for ended ids to be forgotten
		logTerm := e.Term
		switch {
		case e.Open:
			e.TokenFloor, e.HoldOff = e.Term*uint64(seed)*500, g.ticks(0, seed%2*60)
		case g.chance(2):
			e.Term--
		}
		if seed >= 3 && state.Format() >= 2 && !e.Open && g.chance(60) {
			redis.addEffects(e)
		}
		data := e.Encode()
		e, err := fsm.DecodeEntry(data)
		if err != nil {
			t.Fatal(err)
		}
		out := state.Apply(logTerm, e)
		g.learn(e, out)
		_ = binary.Write(&log, binary.LittleEndian, frozenHeader{uint16(logTerm), uint16(len(data)), entryHash(t, state, e, out)}) // a buffer cannot fail
		log.Write(data)
	}
	return log.Bytes()
}

// tightenLimits gives an entry limits and quotas that its commands may pass.
func (g *traffic) tightenLimits(e *fsm.Entry, state *fsm.State) {
	e.MaxBytes, e.KeyShare = state.Stats().Bytes+even(g.t, 4000), []int{0, 1, 8}[even(g.t, 3)]
	if g.chance(50) {
		stats := state.Stats()
		e.MaxBytes, e.MaxClaims = 0, 1+stats.Holders+stats.Waiters+even(g.t, 6)
	}
	for i := range e.Commands {
		if cmd := &e.Commands[i]; cmd.Op == fsm.OpAcquire && g.chance(30) {
			cmd.ClaimQuota = 1 + even(g.t, 20)
		}
	}
}

// reenterThenGrow re-enters a semaphore with other permits and limits, and then
// sets a large value, which random commands seldom do.
func (g *traffic) reenterThenGrow() (cmds []fsm.Command) {
	name, usual := g.acquire().ID, fsm.Caller{Key: "usual"}
	for i, terms := range [][2]int32{{3, 5}, {4, 5}, {2, 2}, {2, 5}} {
		cmds = append(cmds, fsm.Command{
			Op: fsm.OpAcquire, ID: fmt.Sprint(name, "/", i), Caller: usual, Locks: []string{name},
			Session: recent(g, g.sessions, 1), Owner: name, Shared: true, Permits: terms[0], Limit: terms[1],
		})
	}
	change := fsm.Change{Seq: 1, Value: new(strings.Repeat("v", oneOf(g, 100, 4000)))}
	return append(cmds, fsm.Command{Op: fsm.OpRenew, ID: cmds[0].ID, Caller: usual, Change: change})
}

// holdManyThenWait has an owner take enough locks for its deadlock check to
// count as work, which random commands seldom do.
func (g *traffic) holdManyThenWait() []fsm.Command {
	hold, wait := g.acquire(), g.acquire()
	hold = fsm.Command{Op: fsm.OpAcquire, ID: hold.ID, Session: recent(g, g.sessions, 1), Owner: hold.ID, Caller: fsm.Caller{Key: "usual"}}
	hold.Locks = strings.Split(strings.ReplaceAll("#1 #2 #3 #4 #5", "#", hold.ID+"/"), " ")
	wait.Session, wait.Owner, wait.Caller, wait.MinHold, wait.MaxHold = hold.Session, hold.Owner, hold.Caller, 0, 0
	return []fsm.Command{hold, wait}
}
