package raft

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
)

// metrics about claims are counted by the leader alone, so that a sum over
// the nodes counts each claim once.
type metrics struct {
	commits, leaderChanges, snapshots, sessionsExpired, grants prometheus.Counter
	mismatches                                                 prometheus.Counter
	commit, diskWrite, wait, hold                              prometheus.Histogram
	ended                                                      map[api.Reason]prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	short, long := prometheus.ExponentialBuckets(0.00025, 2, 16), prometheus.ExponentialBuckets(0.001, 4, 14)
	m := &metrics{
		commits:         counter("picket_commits_total", "Log entries that this node committed as leader."),
		leaderChanges:   counter("picket_leader_changes_total", "Times that this node learnt of a different leader, its first included."),
		snapshots:       counter("picket_snapshots_total", "Snapshots that this node took."),
		sessionsExpired: counter("picket_sessions_expired_total", "Sessions that were not renewed in time, counted by the leader."),
		grants:          counter("picket_grants_total", "Claims granted, counted by the leader."),
		mismatches:      counter("picket_state_mismatches_total", "Log entries before which this node's state differed from the leader's."),
		commit:          histogram("picket_commit_seconds", "Time from proposing an entry to having applied it.", short),
		diskWrite:       histogram("picket_disk_write_seconds", "Time for a synced write of the log.", short),
		wait:            histogram("picket_wait_seconds", "Time that granted claims spent in a queue.", long),
		hold:            histogram("picket_hold_seconds", "Time for which claims held their locks.", long),
		ended:           map[api.Reason]prometheus.Counter{},
	}
	ended := with.NewCounterVec(prometheus.CounterOpts{
		Name: "picket_holds_ended_total",
		Help: "Holders that ended, counted by the leader. One whose session expired or was closed counts as expired or released.",
	}, []string{"reason"})
	for _, reason := range []api.Reason{api.ReasonReleased, api.ReasonExpired, api.ReasonRevoked, api.ReasonMaxHold} {
		m.ended[reason] = ended.WithLabelValues(string(reason))
	}
	return m
}

// Committed counts an entry that this node committed as leader.
func (m *metrics) Committed(took time.Duration, out *fsm.Output) {
	m.commits.Inc()
	m.commit.Observe(took.Seconds())
	m.sessionsExpired.Add(float64(out.SessionsExpired))
}

// Event counts an event of such an entry.
func (m *metrics) Event(e *api.Event) {
	switch e.Type {
	case api.EventGranted:
		m.grants.Inc()
		m.wait.Observe(float64(e.WaitedMs) / 1000)
	case api.EventEnded:
		m.hold.Observe(float64(e.HeldMs) / 1000)
		reason := e.Reason
		if reason == api.ReasonSessionEnded {
			reason = e.SessionReason
		}
		if ended, ok := m.ended[reason]; ok {
			ended.Inc()
		}
	}
}

// stateCollector reads the gauges when they are scraped.
type stateCollector struct{ node *Node }

// Describe names nothing, which lets the gauges of members come and go.
func (stateCollector) Describe(chan<- *prometheus.Desc) {}

func (c stateCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value int, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, float64(value))
	}
	status, view, queued := c.node.Status(), c.node.View(), 0
	if view.Local() {
		queued = view.proposer.QueueLength()
	}
	gauge("picket_build_info", "Always 1, with the version as a label.", 1, prometheus.Labels{"version": status.Version})
	gauge("picket_is_leader", "1 if this node leads.", bit(view.Local()), nil)
	gauge("picket_has_leader", "1 if this node knows of a leader.", bit(status.Leader != ""), nil)
	gauge("picket_ready", "1 if this node has caught up with a leader.", bit(status.Ready), nil)
	gauge("picket_format", "The format of the cluster's log, as far as this node knows.", status.Format, nil)
	gauge("picket_max_format", "The highest format that this node's release reads.", status.MaxFormat, nil)
	gauge("picket_applied_index", "The last log entry that this node applied.", int(status.AppliedIndex), nil)
	gauge("picket_locks", "Locks that are held or waited for.", status.Locks, nil)
	gauge("picket_holders", "Claims that hold.", status.Holders, nil)
	gauge("picket_waiters", "Claims in a queue.", status.Waiters, nil)
	gauge("picket_sessions", "Open sessions.", status.Sessions, nil)
	gauge("picket_max_claims", "The value of --max-claims.", c.node.config.MaxClaims, nil)
	var stateBytes int
	c.node.Read(func(s *fsm.State) { stateBytes = s.Stats().Bytes })
	gauge("picket_state_bytes", "The size of the claims and sessions, as --max-state-bytes counts it.", stateBytes, nil)
	gauge("picket_max_state_bytes", "The value of --max-state-bytes.", c.node.config.MaxStateBytes, nil)
	gauge("picket_pending_requests", "Requests that wait for the leader's next entries.", queued, nil)
	cluster, err := c.node.Health()
	if err != nil {
		return
	}
	gauge("picket_failure_tolerance", "How many more voters can fail, as the leader sees it.", cluster.FailureTolerance, nil)
	for _, m := range cluster.Members {
		labels := prometheus.Labels{"member": m.Name}
		gauge("picket_member_reachable", "1 if the member answers the leader.", bit(m.Reachable), labels)
		gauge("picket_member_lag_entries", "Log entries of the leader's that the member lacks.", int(m.Lag), labels)
	}
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}
