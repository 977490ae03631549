// Package raft replicates Picket's state machine, package fsm, with
// hashicorp/raft.
//
// A Node is one member of a cluster. Open starts it, Submit passes commands and
// reads to it while it leads, and View says who leads. Node itself is only
// wiring. Each job has a type in this package, or a package under internal:
//
//	storage        the data folder (internal/datadir, internal/logstore)
//	peernet        the handshake, connections and Raft's transport
//	consensus      hashicorp/raft itself, and questions about its configuration
//	machine        applies committed entries, and takes snapshots
//	leaderTracker  publishes the View, and runs a proposer while this node leads
//	proposer       one term's queue, clock, parked requests and watches
//	joiner         bootstraps a cluster or joins one, and decides readiness
//	memberManager  on the leader: adds and removes members, transfers leadership,
//	               and switches the cluster to a new format (upgrade.go)
//
// Three rules hold throughout. Nothing is answered from one node's own state
// alone: a read waits for a commit, as a write does. A change that may have
// reached the log is never reported as not applied (internal/outcome). A node
// that cannot trust its disk stops, and is cut off from its peers first.
//
// docs/architecture.md lists where Picket departs from hashicorp/raft's own
// behaviour, and why. The package is made for Picket's server. What it exports
// keeps working in later releases.
package raft
