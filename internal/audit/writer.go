package audit

import (
	"bytes"
	"context"
	"io"
	"iter"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/clock"
)

const (
	// writeInterval is how long events gather before they are written.
	writeInterval = 100 * time.Millisecond
	// writeBytes keeps a write, with its last line, below the smallest size of a file.
	writeBytes = 64 << 10
	// closeTimeout is how long a stuck disk can delay the end of the node.
	closeTimeout = 2 * time.Second
)

// The causes of a gap.
const (
	causeFirstStart = "the audit log was turned on later"
	causeRestart    = "the node was down for longer than the history lasts"
	causeSnapshot   = "the node fell behind the cluster, and restored a snapshot"
	causeSlowDisk   = "the audit log's disk was too slow, or refused writes"
	causeReplaced   = "the cluster was formed anew, or restored from a backup"
)

// Node is the node whose events are written.
type Node interface {
	// Read calls view while no entry is applied.
	Read(view func(*fsm.State)) <-chan struct{}
	Cluster() string
	Ready() bool
}

// Writer keeps an audit log up to date.
type Writer struct {
	out io.WriteCloser
	log *slog.Logger

	stop context.CancelFunc
	done chan struct{}

	missed, failures prometheus.Counter
	// written is last.Revision, for the metrics.
	written atomic.Uint64

	// Only run's goroutine uses the rest.
	node Node
	// last is the last event in the file.
	last eventLine
	// verified says that last is known to be of this node's history. Until then,
	// nothing is written.
	verified bool
	// replaced says that it is not, and that no line has said so yet.
	replaced bool
	// state is the one from which the last write came. A snapshot replaces it.
	state *fsm.State
	// torn says that the file may end in part of a line.
	torn    bool
	failing bool
}

// Open checks the file, and returns a writer that awaits Start.
func Open(file File, log *slog.Logger) (*Writer, error) {
	out, last, torn, err := file.open()
	if err != nil {
		return nil, err
	}
	return newWriter(out, last, torn, log), nil
}

func newWriter(out io.WriteCloser, last eventLine, torn bool, log *slog.Logger) *Writer {
	w := &Writer{
		out: out, log: log, last: last, torn: torn, done: make(chan struct{}),
		missed:   prometheus.NewCounter(prometheus.CounterOpts{Name: "picket_audit_events_missed_total", Help: "Events that left the history before the audit log had them."}),
		failures: prometheus.NewCounter(prometheus.CounterOpts{Name: "picket_audit_write_errors_total", Help: "Failed writes of the audit log."}),
	}
	w.written.Store(last.Revision)
	return w
}

// Start follows the node's history until Close.
func (w *Writer) Start(node Node, metrics prometheus.Registerer) {
	metrics.MustRegister(w.missed, w.failures, prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "picket_audit_lag_events", Help: "Events that this node has applied, and its audit log lacks."},
		func() (lag float64) {
			node.Read(func(s *fsm.State) { lag = float64(s.Revision() - min(w.written.Load(), s.Revision())) })
			return lag
		}))
	ctx, stop := context.WithCancel(context.Background())
	w.node, w.stop = node, stop
	go w.run(ctx)
}

func (w *Writer) run(ctx context.Context) {
	defer close(w.done)
	defer w.out.Close()
	for clock.Sleep(ctx, writeInterval) {
		w.catchUp()
	}
	w.catchUp()
}

// Close writes the remaining events. It does not wait long for a disk that hangs.
func (w *Writer) Close() {
	w.stop()
	select {
	case <-w.done:
	case <-time.After(closeTimeout):
		w.log.Warn("gave up waiting for the audit log's disk; the next start writes what is left")
	}
}

// catchUp writes the events that the file lacks, or leaves them for the next call.
func (w *Writer) catchUp() {
	cluster := w.node.Cluster()
	if cluster == "" || !w.verified && !w.verify(cluster) {
		return
	}
	after := w.last.Revision
	if w.replaced {
		after = 0
	}
	events, state := w.eventsAfter(after)
	var lines bytes.Buffer
	var gap *gapLine
	newest, first := eventLine{Cluster: cluster}, true
	for e := range events {
		if first && w.replaced && cluster == w.last.Cluster && !e.Time.After(w.last.Time) {
			continue // the backup has it, and so has the file
		}
		if first {
			if gap, first = w.gapBefore(e, cluster, state), false; gap != nil {
				appendLine(&lines, gap)
			}
		}
		newest.Event = e
		if appendLine(&lines, &newest); lines.Len() >= writeBytes {
			if !w.write(&lines, newest, gap) {
				return
			}
			gap, w.state = nil, state
		}
	}
	if lines.Len() > 0 && w.write(&lines, newest, gap) || first && w.last.Revision == 0 {
		w.state = state
	}
}

func (w *Writer) eventsAfter(revision uint64) (events iter.Seq[api.Event], state *fsm.State) {
	w.node.Read(func(s *fsm.State) {
		events, _ = s.Events(revision)
		state = s
	})
	return events, state
}

// verify finds out whether the file's last event is of this node's history. It
// reports false while the node is still replaying its log up to that event.
func (w *Writer) verify(cluster string) bool {
	if w.last.Revision == 0 || w.last.Cluster != cluster {
		w.verified, w.replaced = true, w.last.Revision > 0
		return true
	}
	// The event to compare is the one with the same revision or, short of that, the latest.
	ready := w.node.Ready()
	var events iter.Seq[api.Event]
	w.node.Read(func(s *fsm.State) { events, _ = s.Events(max(min(w.last.Revision, s.Revision()), 1) - 1) })
	for e := range events {
		if e.Revision < w.last.Revision {
			w.replaced = ready && e.Time.After(w.last.Time)
			w.verified = w.replaced
		} else {
			w.verified, w.replaced = true, e.Revision == w.last.Revision && !e.Time.Equal(w.last.Time)
		}
		break
	}
	return w.verified
}

// gapBefore returns the line that must precede the next event, or nil.
func (w *Writer) gapBefore(next api.Event, cluster string, state *fsm.State) *gapLine {
	gap := &gapLine{Type: gapType, Time: next.Time, Cluster: cluster, First: w.last.Revision + 1, Last: next.Revision - 1}
	switch {
	case w.replaced:
		gap.First, gap.Last, gap.Cause = 0, 0, causeReplaced
	case gap.Last < gap.First:
		return nil
	case w.failing:
		gap.Cause = causeSlowDisk
	case w.last.Revision == 0 && w.state != state:
		gap.Cause = causeFirstStart
	case w.state == nil:
		gap.Cause = causeRestart
	case w.state != state:
		gap.Cause = causeSnapshot
	default:
		gap.Cause = causeSlowDisk
	}
	return gap
}

// write empties lines into the file, and reports whether that worked. If not, a
// later call writes the same events again, and a reader drops any repeats.
func (w *Writer) write(lines *bytes.Buffer, newest eventLine, gap *gapLine) bool {
	text := lines.Bytes()
	if w.torn {
		text = append([]byte("\n"), text...)
	}
	n, err := w.out.Write(text)
	if n > 0 {
		w.torn = text[n-1] != '\n'
	}
	lines.Reset()
	if err != nil {
		if w.failures.Inc(); !w.failing {
			w.log.Error("cannot write the audit log, and will keep trying", "error", err)
		}
		w.failing = true
		return false
	}
	if w.failing {
		w.log.Info("the audit log is being written again")
	}
	if gap != nil && gap.Cause != causeFirstStart {
		w.log.Warn("the audit log has a gap", "cause", gap.Cause, "first_missing", gap.First, "last_missing", gap.Last)
		if gap.First > 0 {
			w.missed.Add(float64(gap.Last - gap.First + 1))
		}
	}
	w.last, w.replaced, w.failing = newest, false, false
	w.written.Store(newest.Revision)
	return true
}
