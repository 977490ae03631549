package proposer

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/testing/must"
)

func setValue(id, value string) fsm.Command {
	return fsm.Command{Op: fsm.OpRenew, ID: id, Change: fsm.Change{Seq: 1, Value: &value}}
}

// switchFormat applies the switch, and returns its request's outcome.
func (b *bench) switchFormat() error {
	done := make(switchReceiver, 1)
	b.Submit(slices.Values([]*Request{{Command: new(fsm.Command), Receiver: done, switchTo: fsm.MaxFormat}}))
	b.step()
	b.format = b.state.Format()
	return <-done
}

func TestNewerCommandIsRefusedUntilTheSwitch(t *testing.T) {
	b := newBench()
	b.send(acquire("holder", "a"))
	b.step()
	_, early := b.send(setValue("holder", "v"))
	_, other := b.send(acquire("other", "b"))
	b.step()
	if refusal := (<-early).Result.Refusal; refusal == nil || refusal.Code != api.CodeInvalid || refusal.Field != "value" {
		t.Errorf("before the switch, the refusal is %v", refusal)
	}
	if result := (<-other).Result; result.Token == 0 {
		t.Errorf("a command in the same entry got %+v", result)
	}
	must.Do(t, b.switchFormat())
	_, late := b.send(setValue("holder", "v"))
	b.step()
	if result := (<-late).Result; result.Refusal != nil || result.Seq != 1 {
		t.Errorf("after the switch, the result is %+v", result)
	}
}

func TestSwitchKeepsWaitersAndAppliesTheTokenFloor(t *testing.T) {
	b := newBench()
	b.config.TokenFloor = 1000
	b.send(acquire("holder", "a"))
	_, waiter := b.send(acquire("waiter", "a"))
	b.step()
	must.Do(t, b.switchFormat())
	must.Do(t, b.switchFormat()) // a repeat is only a read
	b.send(release("holder"))
	b.step()
	if len(waiter) == 0 {
		t.Fatal("the waiter was not granted the lock")
	}
	if token := (<-waiter).Result.Token; token != 1001 {
		t.Errorf("the token is %d, want 1001", token)
	}
}

func TestNewValueIsOrdinaryWorkAndNewTTLIsNot(t *testing.T) {
	b := newBench()
	must.Do(t, b.switchFormat())
	for range maxWork {
		b.send(acquire("flood", "a"))
	}
	update, _ := b.send(setValue("holder", "v"))
	extend, _ := b.send(fsm.Command{Op: fsm.OpRenew, ID: "holder", Change: fsm.Change{Seq: 1, TTL: time.Minute}})
	if !errors.Is(update.Err, ErrOverloaded) {
		t.Errorf("behind a full queue, a new value got %v", update.Err)
	}
	if next := b.take(); extend.Err != nil || next.commands[0] != &extend.Request {
		t.Errorf("the new TTL is not first in the next entry (error %v)", extend.Err)
	}
}
