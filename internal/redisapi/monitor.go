package redisapi

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// longPause is the shortest default timeout among the clients, Jedis's.
	longPause  = 2 * time.Second
	pauseCheck = 250 * time.Millisecond
	// resumeGrace is the time to accept the connections that were made during a pause.
	resumeGrace = 250 * time.Millisecond
	// slowBatch is when the monitor begins to check that a batch's client is still there.
	slowBatch = 500 * time.Millisecond
)

// monitor follows the cluster and the clock, until the server stops.
func (s *Server) monitor() {
	ticker := time.NewTicker(pauseCheck)
	defer ticker.Stop()
	topology := s.backend.Topology()
	for master := topology.Master.Address; ; {
		select {
		case <-s.stopping.Done():
			return
		case <-ticker.C:
			s.checkForPause()
			s.abandonOrphans()
		case <-topology.Changed:
			topology = s.backend.Topology()
			if topology.NoQuorum {
				for _, c := range s.openConns() {
					c.dismiss(noQuorum)
				}
			}
			if next := topology.Master.Address; next != "" && next != master {
				s.announceMaster(master, next)
				master = next
			}
		}
	}
}

// abandonOrphans stops retrying the slow batches of clients that have hung up. Such a
// client has gone to another node, with the danger that checkForPause describes.
func (s *Server) abandonOrphans() {
	now := time.Since(s.pauses.origin)
	for _, c := range s.openConns() {
		if slowAt := time.Duration(c.slowAt.Load()); slowAt != 0 && now >= slowAt && hasHungUp(c.socket.Conn) {
			c.dismiss(hungUp)
			c.cancel()
		}
	}
}

// pauseDetector notices that the whole process has not run for a while.
type pauseDetector struct {
	origin time.Time
	// lastRun and graceEnd count from origin.
	lastRun, graceEnd atomic.Int64
	mu                sync.Mutex
}

// checkForPause dismisses every connection if the process has just woken from a long
// pause. It has done so by the time that any call returns.
//
// A client gives up on a paused node, goes to another, and may take the same lock
// again as the same owner. Its old unlock, still in this node's socket, would then
// free the new lock. A deposed Redis primary runs such a command on data that is
// thrown away, but this node would forward it to the leader.
func (s *Server) checkForPause() {
	p := &s.pauses
	if time.Since(p.origin)-time.Duration(p.lastRun.Load()) < pauseCheck/2 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Since(p.origin)
	if gap := now - time.Duration(p.lastRun.Load()); gap >= longPause {
		conns := s.openConns()
		for _, c := range conns {
			c.dismiss(paused)
			c.cancel()
		}
		p.graceEnd.Store(int64(time.Since(p.origin) + resumeGrace))
		s.config.Log.Warn("this node was paused, so it closes its Redis connections without running their commands", "for", gap.Round(time.Millisecond), "connections", len(conns))
	}
	p.lastRun.Store(int64(now))
}

func (s *Server) justResumed() bool {
	s.checkForPause()
	return time.Since(s.pauses.origin) < time.Duration(s.pauses.graceEnd.Load())
}
