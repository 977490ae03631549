package fsm_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

// anyCommand draws commands with no regard for the rules.
func anyCommand(t *rapid.T) fsm.Command {
	cmd := rapid.Make[fsm.Command]().Draw(t, "command")
	cmd.Op = fsm.Op(even(t, 11))
	if even(t, 4) > 0 {
		cmd.Permits, cmd.Limit = int32(even(t, 5)-1), int32(even(t, 5))
		cmd.Change.Seq, cmd.Change.TTL = uint64(even(t, 3)), time.Duration(even(t, 5)-1)*400*time.Millisecond
	}
	switch even(t, 4) {
	case 0:
		cmd.Locks = rapid.SliceOfN(rapid.SampledFrom(lockNames), 0, 4).Draw(t, "locks")
	case 1:
		cmd.Locks = new(rig).names(api.MaxLocksPerClaim - 1 + even(t, 3))
	}
	return cmd
}

// encodeOrNil returns nil if Encode panics, as it does rather than drop a field.
func encodeOrNil(e *fsm.Entry) []byte {
	defer func() { _ = recover() }()
	return e.Encode()
}

func TestCheckAgreesWithTheDecoder(t *testing.T) {
	var accepted, refused int
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			cmd, format := anyCommand(t), 1+even(t, fsm.MaxFormat)
			data := encodeOrNil(&fsm.Entry{Format: format, Term: 1, Open: true, Budget: noBudget, MaxClaims: 10, Commands: []fsm.Command{cmd}})
			e, err := fsm.DecodeEntry(data)
			refusal := cmd.Check(format)
			if (refusal == nil) != (err == nil) {
				t.Fatalf("Check says %v, but the decoder says %v", refusal, err)
			}
			if refusal != nil {
				refused++
				continue
			}
			accepted++
			if !bytes.Equal(e.Encode(), data) {
				t.Fatalf("it came back as %+v", e)
			}
			state := fsm.New()
			state.Apply(1, e)
			if _, err := fsm.Restore(bytes.NewReader(written(t, state.Snapshot()))); err != nil {
				t.Fatalf("the snapshot after it: %v", err)
			}
		}
	})
	if min(accepted, refused) < 100 {
		t.Errorf("only %d were accepted and %d refused", accepted, refused)
	}
}

// A record too large for a snapshot's frame would be written but never read.
func TestLargestCommandsStillRestore(t *testing.T) {
	r, text := newRig(t), strings.Repeat("x", 127<<10)
	for token := range uint64(4) {
		session, lock := r.id(), []string{r.id()}
		for _, cmd := range []fsm.Command{
			{Op: fsm.OpOpenSession, ID: session, TTL: time.Hour, Label: text},
			{Op: fsm.OpAcquire, ID: r.id(), Locks: lock, Session: session, Owner: text},
			{Op: fsm.OpRevoke, ID: r.id(), Locks: lock, Token: token + 1, Reason: text},
		} {
			if err := cmd.Check(1); err != nil {
				t.Fatal(err)
			}
			r.must(cmd)
		}
	}
	restored(t, written(t, r.state.Snapshot()))
	tooLarge := fsm.Command{Op: fsm.OpAcquire, Locks: []string{"a"}, Label: text, Value: text}
	if err := tooLarge.Check(1); err == nil || err.Code != api.CodeInvalid {
		t.Errorf("a command of %d bytes got %v", tooLarge.Size(), err)
	}
}
