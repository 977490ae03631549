package conformance

// request is a line that the suite sends to a driver.
type request struct {
	N      int    `json:"n"`
	Op     string `json:"op"`
	Client string `json:"client"`
	Handle string `json:"handle,omitempty"`

	Endpoints []string `json:"endpoints,omitempty"`
	TimeoutMs int64    `json:"timeout_ms,omitempty"`
	Cluster   string   `json:"cluster,omitempty"`
	Key       string   `json:"key,omitempty"`
	KeyFile   string   `json:"key_file,omitempty"`
	CAFile    string   `json:"ca_file,omitempty"`

	Locks     []string `json:"locks,omitempty"`
	WaitMs    *int64   `json:"wait_ms,omitempty"`
	Shared    bool     `json:"shared,omitempty"`
	Limit     int      `json:"limit,omitempty"`
	Permits   int      `json:"permits,omitempty"`
	Priority  int      `json:"priority,omitempty"`
	TTLMs     int64    `json:"ttl_ms,omitempty"`
	MinHoldMs int64    `json:"min_hold_ms,omitempty"`
	MaxHoldMs int64    `json:"max_hold_ms,omitempty"`
	Label     string   `json:"label,omitempty"`
	Value     string   `json:"value,omitempty"`
	Owner     string   `json:"owner,omitempty"`
}

// reply is a line from a driver: the answer to request N, or an Event.
type reply struct {
	N      int    `json:"n,omitempty"`
	Event  string `json:"event,omitempty"`
	Handle string `json:"handle,omitempty"`

	Token uint64 `json:"token,omitempty"`
	Value string `json:"value,omitempty"`
	Held  bool   `json:"held,omitempty"`

	Error          string `json:"error,omitempty"`
	Message        string `json:"message,omitempty"`
	OutcomeUnknown bool   `json:"outcome_unknown,omitempty"`
}
