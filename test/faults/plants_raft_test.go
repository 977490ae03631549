package faults

func raftPlants() []plant {
	return []plant{
		{
			name: "reads served without a commit", file: "raft/internal/proposer/requests.go",
			old:      "if !p.queue.add(req) {",
			new:      "if req.Command.Op == 0 { req.finish(fsm.Result{}) } else if !p.queue.add(req) {",
			caughtBy: []string{"linearizable"},
		},
		{
			name: "a fast cluster clock", file: "raft/internal/proposer/clock.go",
			old:      "c.time += min(monotonic, raw)",
			new:      "c.time += min(monotonic, raw) * 11 / 10",
			caughtBy: []string{"overlap", "sessions", "model", "linearizable"},
		},
	}
}
