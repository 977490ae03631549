package faults

func raftPlants() []plant {
	return []plant{
		{
			name: "reads served without a commit", file: "raft/reign.go",
			old:      "} else if !r.queue.add(req) {",
			new:      "} else if req.Command.Op == 0 { req.finish(fsm.Result{}) } else if !r.queue.add(req) {",
			caughtBy: []string{"linearizable"},
		},
		{
			name: "a fast cluster clock", file: "raft/proposer.go",
			old:      "return r.base + time.Since(r.began)",
			new:      "return r.base + time.Since(r.began)*11/10",
			caughtBy: []string{"overlap", "sessions", "model", "linearizable"},
		},
	}
}
