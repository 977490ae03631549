package faults

func fsmPlants() []plant {
	return []plant{
		{
			name: "no term check", file: "fsm/apply.go",
			old: "if e.Term != logTerm || (!e.Open && e.Term != s.term) {",
			new: "if false {",
		},
		{
			name: "a repeat applied twice", file: "fsm/acquire.go",
			old:      "if end, ok := s.tombstones.get(claimID, cmd.ID); ok {",
			new:      "if end, ok := s.tombstones.get(claimID, cmd.ID); ok && end.how != outcomeReleased {",
			caughtBy: []string{"tokens", "model"},
		},
		{
			name: "a snapshot that drops waiters", file: "fsm/restore.go",
			old:      "cl.locks = make([]*lock, len(links.locks))",
			new:      "if cl.phase == waiting { return }; cl.locks = make([]*lock, len(links.locks))",
			caughtBy: []string{"replicas", "line", "model"},
		},
		{
			name: "a late change applied again", file: "fsm/renew.go",
			old:      "isNew := change.Seq > c.changeSeq",
			new:      "isNew := change.Seq != 0 && change.Seq != c.changeSeq",
			caughtBy: []string{"changes", "model"},
		},
		{
			name: "a shorter TTL that moves the deadline back", file: "fsm/claim.go",
			old:      "c.until = max(c.until, now+c.ttl)",
			new:      "c.until = now + c.ttl",
			caughtBy: []string{"deadlines"},
		},
		{
			name: "permits counted as one", file: "fsm/lock.go",
			old:      "c.permits <= l.capacity(c.limit)-l.permits",
			new:      "l.permits < l.capacity(c.limit)",
			caughtBy: []string{"overlap", "model"},
		},
		{
			name: "a leader that ignores the raw clock", file: "raft/internal/proposer/clock.go",
			old:      "c.time += min(monotonic, raw)",
			new:      "c.time += monotonic + 0*raw",
			caughtBy: []string{"overlap", "sessions", "model", "linearizable"},
		},
	}
}
