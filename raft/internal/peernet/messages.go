package peernet

import (
	"time"

	hraft "github.com/hashicorp/raft"
)

// Purpose says why a node has connected.
type Purpose string

// The purposes. Only a connection for PurposeRaft or PurposeRedis outlasts the handshake.
const (
	PurposeHello Purpose = "hello"
	PurposeJoin  Purpose = "join"
	PurposeRaft  Purpose = "raft"
	// PurposeRedis is a follower's, to forward Redis commands.
	PurposeRedis Purpose = "redis"
)

// Greeting is what the node that dialed says.
type Greeting struct {
	Proof   string  `json:"proof"`
	Purpose Purpose `json:"purpose"`
	Cluster string  `json:"cluster"`
	// To is the node that a Raft connection is meant for.
	To hraft.ServerID `json:"to,omitempty"`
	// From, Address and Joined describe a node that asks to join.
	From    hraft.ServerID `json:"from"`
	Address string         `json:"address"`
	Joined  bool           `json:"joined"`
	// MaxFormat is the highest format that the node reads. Absent means 1.
	MaxFormat int `json:"max_format"`
}

// Reply is what the node that was dialed says.
type Reply struct {
	Proof   string         `json:"proof"`
	ID      hraft.ServerID `json:"id"`
	Version string         `json:"version"`
	// Empty says that the node has no part in any cluster yet.
	Empty bool `json:"empty"`
	// These four were fixed when the node's cluster was bootstrapped. An empty
	// node gives only TokenFloor and HoldOff, from its flags.
	Cluster     string        `json:"cluster"`
	TokenFloor  uint64        `json:"token_floor"`
	HoldOff     time.Duration `json:"hold_off_ns"`
	StartFormat int           `json:"start_format,omitempty"`

	// MaxFormat is the highest format that the node reads. Absent means 1.
	MaxFormat int `json:"max_format"`
	// Ready says that the node is a voter, has caught up, and is not shutting down.
	Ready  bool   `json:"ready"`
	Peers  []Peer `json:"peers"`
	Leader Peer   `json:"leader"`
	// Applied is the node's applied index if it leads an open term, or else zero.
	Applied uint64 `json:"applied"`
	// RedisAddress is where Redis clients reach the node, if they can.
	RedisAddress string `json:"redis_address,omitempty"`
	// Refusal says, for an operator, why the node turns the greeting down.
	Refusal string `json:"refusal,omitempty"`
	// Removed tells a node that asks to join that it was removed.
	Removed bool `json:"removed,omitempty"`
}
