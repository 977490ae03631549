package proposer

import (
	"slices"
	"time"

	"github.com/picketlock/picket/fsm"
)

// SwitchFormat logs the switch to a format, and returns once it has applied on
// this node. After an error the switch may still commit.
func (p *Proposer) SwitchFormat(format int) error {
	done := make(switchReceiver, 1)
	p.Submit(slices.Values([]*Request{{Command: new(fsm.Command), Receiver: done, switchTo: format}}))
	return <-done
}

type switchReceiver chan error

func (r switchReceiver) Finish(fsm.Result, time.Duration) { r <- nil }
func (r switchReceiver) Fail(err error)                   { r <- err }

// takeSwitch returns a proposal for a queued switch to a higher format, or nil.
//
// The switch is an opening entry, so that it applies the token floor. The state
// machine does not disconnect waiters for the one that raises the format.
func (p *Proposer) takeSwitch() *proposal {
	i := slices.IndexFunc(p.queue.reads, func(req *Request) bool { return req.switchTo > p.format })
	if i < 0 {
		return nil
	}
	req := p.queue.reads[i]
	p.queue.reads = slices.Delete(p.queue.reads, i, i+1)
	return &proposal{entry: p.openingEntry(req.switchTo), reads: []*Request{req}}
}

// refuseNewer answers the commands that need a higher format than the cluster
// has, and returns the rest. Submit cannot do this: a new leader knows the
// cluster's format only once its term is open.
func (p *Proposer) refuseNewer(commands []*Request) []*Request {
	if p.format == fsm.MaxFormat {
		return commands
	}
	return slices.DeleteFunc(commands, func(req *Request) bool {
		refusal := req.check(p.format)
		if refusal != nil {
			req.finish(fsm.Result{Refusal: refusal})
		}
		return refusal != nil
	})
}
