package service

import (
	"errors"
	"strings"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/rediscmd"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/raft"
)

// RedisFromPeer makes one attempt at a batch that a follower has forwarded, with the
// rights of the API key that secret belongs to here. It does not block, and nor may done.
func (s *Service) RedisFromPeer(follower, secret string, batch *keyspace.Batch, done func([]string, *api.Error)) {
	caller, size := &Caller{Secret: secret, Address: follower, Forwarded: true, FromPeer: true}, RedisBatchSize(batch.Commands...)
	if err := s.Authenticate(caller); err != nil {
		done(nil, err)
	} else if err := checkRedisBatch(batch, size); err != nil {
		done(nil, err)
	} else {
		s.submitRedis(caller, batch, size, done)
	}
}

// redisWork is one attempt at a batch, on the leader.
type redisWork struct {
	job     redislog.Job
	service *Service
	caller  *Caller
	batch   keyspace.Batch
	done    func([]string, *api.Error)

	// These are from the latest draft.
	replies  []string
	err      *api.Error
	refusals []*api.Error
}

// submitRedis calls done once. Its error is unavailable if this node does not lead.
// It is outcome_unknown with the connection as ID if a leader refused to run the
// batch because a copy may have run, and with no ID if this attempt may have applied.
func (s *Service) submitRedis(caller *Caller, batch *keyspace.Batch, size int, done func([]string, *api.Error)) {
	w := &redisWork{service: s, caller: caller, batch: *batch, done: done}
	w.job = redislog.Job{Key: caller.key.Name, Bytes: size, Conn: batch.Conn, Work: w}
	for _, command := range batch.Commands {
		if isScript(command) {
			w.job.Script = command[1]
			break
		}
	}
	s.redis.node.Submit(&w.job)
}

func isScript(command []string) bool {
	return len(command) > 1 && len(command[0]) >= 4 && strings.EqualFold(command[0][:4], "EVAL")
}

// Draft implements redislog.Work.
func (w *redisWork) Draft(draft keyspace.EntryDraft, left float64) (used float64) {
	key, given := w.caller.key, int(left*rediscmd.EntryBudget)
	budget := given
	w.refusals = nil
	w.replies, w.err = draft.Once(keyspace.Caller{Key: key.Name, ClaimQuota: key.MaxClaims}, &w.batch, func() []string {
		return w.run(draft, &budget)
	})
	return float64(given-budget) / rediscmd.EntryBudget
}

// run gives the runner one command at a time, so as to judge each by its effects.
func (w *redisWork) run(draft keyspace.EntryDraft, budget *int) []string {
	r := &w.service.redis
	runner := r.runner
	r.runner = nil // so that a panic drops it
	if runner == nil {
		runner = rediscmd.NewRunner()
	}
	judge := &judgingDraft{Draft: draft, service: w.service, key: w.caller.key}
	one, size := w.batch, 0
	var replies []string
	for i, command := range w.batch.Commands {
		one.Commands, judge.effects = w.batch.Commands[i:i+1], commandEffects{}
		reply := runner.Run(judge, rediscmd.Access{Key: w.caller.key}, &one, budget)
		size += len(reply[0])
		if i == 0 {
			replies = reply
		} else {
			replies = append(replies, reply[0])
		}
		if refusal := judge.effects.refusalOf(command); refusal != nil {
			w.refusals = append(w.refusals, refusal)
		}
		if *budget <= 0 || size >= rediscmd.MaxBatchReplyBytes || draft.Full() {
			break
		}
	}
	r.runner = runner
	return replies
}

// Done implements redislog.Work.
func (w *redisWork) Done(err error) {
	if err != nil {
		w.done(nil, w.failure(err))
		return
	}
	if w.err != nil && w.err.Code == api.CodeOutcomeUnknown {
		w.err.ID = w.batch.Conn
	}
	w.done(w.replies, w.err)
	for _, refusal := range w.refusals {
		var locks []string
		if refusal.Lock != "" {
			locks = []string{refusal.Lock}
		}
		w.service.logForbidden(w.caller, refusal)
		w.service.activity.Refused(w.caller.key.Name, locks)
	}
}

func (w *redisWork) failure(err error) *api.Error {
	switch {
	case notApplied(err):
		return unavailable()
	case errors.Is(err, raft.ErrOverloaded):
		w.service.activity.Refused(w.caller.key.Name, nil)
		return Overloaded(err.Error())
	case errors.Is(err, redislog.ErrPanicked), errors.Is(err, redislog.ErrUnfit):
		w.service.notices.faults.log("a batch of Redis commands met a fault in Picket, and did nothing", append(w.caller.logAttrs(), "error", err)...)
		return Refusal(api.CodeInvalid, "the commands met a fault in Picket, and nothing was done; the log of %s has the cause", w.service.node.Name())
	}
	return Refusal(api.CodeOutcomeUnknown, "%v", err)
}
