package api

// Status answers GET /v1/status: one node's view, with or without a quorum.
type Status struct {
	Name string `json:"name"`
	// State is leader, follower, candidate, forming (no cluster yet), joining
	// (not yet a member), removed or stopped.
	State string `json:"state"`
	// Leader is the leader's name, or empty if this node knows of none.
	Leader    string   `json:"leader"`
	Term      uint64   `json:"term"`
	LastToken uint64   `json:"last_token"`
	Members   []Member `json:"members"`
	// Cluster is the random id that the cluster took when it was formed.
	Cluster string `json:"cluster"`
	Version string `json:"version"`
	// Ready is what /readyz says: caught up with a leader.
	Ready bool `json:"ready"`
	// AppliedIndex is the last entry of the Raft log that this node applied.
	AppliedIndex uint64 `json:"applied_index"`
	// Revision is that of the latest event.
	Revision uint64 `json:"revision"`
	Locks    int    `json:"locks"`
	Holders  int    `json:"holders"`
	Waiters  int    `json:"waiters"`
	Sessions int    `json:"sessions"`
	// HoldOffMs is how much longer a new cluster grants nothing.
	HoldOffMs int64 `json:"hold_off_ms,omitzero"`
	// Format is that of the cluster's log, as far as this node knows, and MaxFormat
	// the highest that the node's release reads. A release that reads only format 1
	// gives neither.
	Format    int `json:"format"`
	MaxFormat int `json:"max_format"`
}

// Member is one node of the cluster.
type Member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Voter   bool   `json:"voter"`
}

// Cluster is the leader's view of the members. It answers GET /v1/members and
// every change of members or leader.
type Cluster struct {
	Leader  string         `json:"leader"`
	Members []MemberHealth `json:"members"`
	// FailureTolerance is how many more voters can fail with the quorum kept.
	FailureTolerance int `json:"failure_tolerance"`
	// Format is that of the cluster's log. The leader raises it once every member
	// is reachable and has a higher MaxFormat. A release that reads only format 1
	// does not give it.
	Format int `json:"format"`
}

// MemberHealth is a member as the leader sees it.
type MemberHealth struct {
	Member
	// Reachable says that the member answers the leader.
	Reachable bool `json:"reachable"`
	// Lag is how many of the leader's log entries the member lacks.
	Lag uint64 `json:"lag"`
	// Version is empty if the leader has not heard from the member.
	Version string `json:"version"`
	// MaxFormat is the highest format that the member's release reads, or zero if
	// the leader does not know.
	MaxFormat int `json:"max_format"`
}

// MemberRequest is the body of POST /v1/members, which adds a running node,
// and, with no Address, of POST /v1/leader, which moves leadership. There an
// empty Name leaves the choice to the leader.
type MemberRequest struct {
	Name    string `json:"name,omitempty"`
	Address string `json:"address,omitempty"`
}
