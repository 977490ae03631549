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
	}
}
