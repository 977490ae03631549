package service

import (
	"context"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/activity"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/share"
)

// Config describes a node's service.
type Config struct {
	Node      Node
	Forwarder Forwarder
	// Keys is nil if keys are off.
	Keys *keys.Ring
	// MaxWaits bounds the waiting calls and event streams on this node.
	MaxWaits int
	Metrics  prometheus.Registerer
	// Log may be nil. It must not block.
	Log *slog.Logger
	// RedisAddress is the HOST:PORT at which Redis clients reach this node, or "".
	RedisAddress string
}

// Service serves one node's callers. It is safe for concurrent use.
type Service struct {
	node      Node
	forwarder Forwarder
	keys      *keys.Ring
	calls     *prometheus.CounterVec
	keyCalls  keyCalls
	activity  *activity.Tracker
	notices   *notices

	waits    *share.Pool
	accounts sync.Map // from a key's name to its *account
	sharing  sharing
	events   eventHub
	redis    redisState

	// accepting is cancelled by EndWaits.
	accepting context.Context
	endWaits  context.CancelFunc
}

// Sink takes the answers to one request. Its methods are called one at a time,
// and not after Execute has returned.
type Sink interface {
	// Add takes the answer to the call at Answer.Index.
	Add(*api.Answer)
	// Flush says that no more answers are ready now.
	Flush()
	// Acknowledge asks the front to tell the caller that its calls have
	// arrived, although none may have an answer yet.
	Acknowledge()
}

// New returns a service, and registers its metrics.
func New(config Config) *Service {
	s := &Service{node: config.Node, forwarder: config.Forwarder, keys: config.Keys, waits: share.NewPool(config.MaxWaits)}
	s.events.state = config.Node
	s.activity, s.notices = activity.New(config.Node), newNotices(config.Log)
	s.accepting, s.endWaits = context.WithCancel(context.Background())
	s.calls = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "picket_calls_total", Help: "Calls by outcome, which is ok, canceled or an error's code. The first node to get a call counts it.",
	}, []string{"call", "outcome"})
	for _, outcome := range []api.Code{"ok", api.CodeBusy, api.CodeOverloaded, api.CodeUnavailable, api.CodeOutcomeUnknown} {
		s.calls.WithLabelValues("acquire", string(outcome)) // start at zero, so that rate() sees the first increase
	}
	config.Metrics.MustRegister(s.calls, s.longestWaitGauge(),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "picket_open_waits", Help: "Calls that may wait, and event streams, open on this node."},
			func() float64 { return float64(s.waits.Used()) }))
	s.startRedis(config.RedisAddress)
	return s
}

// EndWaits ends every waiting call and event stream, now and from now on, with
// an error that sends the caller to another node. Other calls are still served.
func (s *Service) EndWaits() { s.endWaits() }

// outcomeCanceled is counted for a call whose caller hung up before its answer.
// That is how a waiter gives up, so it is no failure of the cluster.
const outcomeCanceled = "canceled"

// Count records a call's outcome in the metrics. Execute does so itself: a
// front needs Count only for a call that it could not decode.
func (s *Service) Count(caller *Caller, kind *Kind, err *api.Error) {
	s.count(caller, kind, outcomeOf(err))
}

func outcomeOf(err *api.Error) string {
	if err != nil {
		return string(err.Code)
	}
	return "ok"
}

func (s *Service) count(caller *Caller, kind *Kind, outcome string) {
	if !caller.FromPeer && kind != nil {
		s.calls.WithLabelValues(kind.Name, outcome).Inc()
		if caller.key != nil {
			s.keyCalls.count(callSeries{caller.key.Name, kind.Name, outcome})
		}
	}
}

// cancelWith returns a copy of ctx that is also cancelled when other is.
func cancelWith(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
