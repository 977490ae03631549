package faults

func plants() []plant {
	earlyExpiry := []string{"overlap", "sessions", "deadlines", "model", "linearizable"}
	return []plant{
		{
			name: "no term check", file: "fsm/apply.go",
			old: "if e.Term != logTerm || (!e.Open && e.Term != s.term) {",
			new: "if !PLANTED && (e.Term != logTerm || (!e.Open && e.Term != s.term)) {",
		},
		{
			name: "a repeat applied twice", file: "fsm/acquire.go",
			old:    "if end, ok := s.tombstones.get(claimID, cmd.ID); ok {",
			new:    "if end, ok := s.tombstones.get(claimID, cmd.ID); ok && !(PLANTED && end.how == outcomeReleased) {",
			faults: []string{storm}, caughtBy: []string{"tokens", "model"},
		},
		{
			name: "a snapshot that drops waiters", file: "fsm/restore.go",
			old:    "cl.locks = make([]*lock, len(links.locks))",
			new:    "if PLANTED && cl.phase == waiting { return }; cl.locks = make([]*lock, len(links.locks))",
			faults: []string{storm, "kill all"}, caughtBy: []string{"replicas", "line", "model"},
		},
		{
			name: "a late change applied again", file: "fsm/renew.go",
			old:    "isNew := change.Seq > c.changeSeq",
			new:    "isNew := change.Seq > c.changeSeq || PLANTED && change.Seq != 0 && change.Seq != c.changeSeq",
			faults: []string{storm}, caughtBy: []string{"changes", "model"},
		},
		{
			name: "a shorter TTL that moves the deadline back", file: "fsm/claim.go",
			old:    "c.until = max(c.until, now+c.ttl)",
			new:    "c.until = max(c.until, now+c.ttl); if PLANTED { c.until = now + c.ttl }",
			faults: []string{storm}, caughtBy: []string{"deadlines"},
		},
		{
			name: "permits counted as one", file: "fsm/lock.go",
			old:    "c.permits <= l.capacity(c.limit)-l.permits",
			new:    "(c.permits <= l.capacity(c.limit)-l.permits || PLANTED && l.permits < l.capacity(c.limit))",
			faults: []string{storm}, caughtBy: []string{"overlap", "model"},
		},
		{
			name: "a leader that ignores the raw clock", file: "raft/internal/proposer/clock.go",
			old:    "monotonic, raw := c.elapsed()",
			new:    "monotonic, raw := c.elapsed(); if PLANTED { raw = monotonic }",
			faults: []string{"slew the clocks", "freeze a Go client", "slew the clocks", "freeze a Go client"}, caughtBy: earlyExpiry,
		},
		{
			name: "a fast cluster clock", file: "raft/internal/proposer/clock.go",
			old:    "c.time += min(monotonic, raw)",
			new:    "c.time += min(monotonic, raw); if PLANTED { c.time += min(monotonic, raw) / 10 }",
			faults: []string{storm, "freeze a Go client", storm}, caughtBy: earlyExpiry,
		},
		{
			name: "reads served without a commit", file: "raft/internal/proposer/requests.go",
			old:    "if !p.queue.add(req) {",
			new:    "if PLANTED && req.Command.Op == 0 { req.finish(fsm.Result{}) } else if !p.queue.add(req) {",
			faults: []string{"pause the leader", "cut off the leader", "pause the leader", "pause the leader"}, caughtBy: []string{"linearizable", "model"},
		},
		{
			name: "a log store that loses its newest entries at a restart", file: "raft/internal/logstore/store.go",
			old: "s.log = s.segments\n",
			new: "s.log = s.segments; if PLANTED && err == nil { last, _ := s.log.LastIndex(); " +
				"err = s.log.DeleteRange(max(last, 3)-2, last) }\n",
			faults: []string{"kill all", "kill all"}, caughtBy: []string{"tokens", "model", "linearizable", "once", "register"},
		},
		{
			name: "an upgrade that sets the tokens back to the floor", file: "fsm/apply.go",
			old:     "s.lastToken = max(s.lastToken, e.TokenFloor)",
			new:     "s.lastToken = max(s.lastToken, e.TokenFloor); if PLANTED && switches { s.lastToken = e.TokenFloor }",
			upgrade: true, faults: []string{storm}, caughtBy: []string{"tokens"},
		},
		{
			name: "a Redis batch run again after a change of leader", file: "fsm/draft_batch.go",
			old:    "case batch.Seq < last.seq:",
			new:    "case PLANTED && batch.Seq == last.seq:\ncase batch.Seq < last.seq:",
			faults: []string{"kill the leader", "mute the leader", "deafen the leader", "kill the leader"}, caughtBy: []string{"once", "register"},
		},
		{
			name: "a SET NX that says OK for a taken key", file: "internal/rediscmd/strings.go",
			old:    "if err != nil || options.ifMissing && r.exists() ||",
			new:    "if PLANTED && err == nil && options.ifMissing && r.exists() { return resp.OK, nil }\nif err != nil || options.ifMissing && r.exists() ||",
			faults: []string{storm}, caughtBy: []string{"once"},
		},
	}
}
