// Package service is the lock service, below any protocol. A front, such as
// package httpapi, decodes requests into api.Call values and hands them to
// Execute with a Caller and a Sink. Every check is made here, so a front cannot
// forget one.
//
// A call passes these steps:
//
//  1. Find its row in the table of calls (calls.go). A call with no row is
//     refused.
//  2. Validate it, and authorize it against the caller's key (access.go).
//  3. Take a wait slot if it may wait, and give it an id if it has none.
//  4. Try it on the leader (retry.go). If this node leads, the call goes to the
//     Raft log (leader.go); otherwise a Forwarder takes it there (follower.go).
//     If the leader is lost, the call is tried again on the next one.
//
// An attempt has three outcomes: answered, certainly not applied, and unknown.
// The id makes a retry after an unknown outcome safe. Such a call is marked
// mayHaveApplied, and is then never reported as having done nothing.
//
// Only the node that the caller reached retries. A node that gets a forwarded
// call makes one attempt and does not forward it again, so calls cannot circle
// between nodes that disagree on who leads.
//
// A change of TTL or value needs a sequence number as well (change.go), and a
// leader of an older release needs some allowances (oldleader.go).
//
// A read has no command, but takes the same path: the leader answers it from
// its state only after committing a later entry, which proves that it still
// leads.
//
// Keys are kept apart by quotas (quotas.go), by shares of the wait slots
// (waits.go), by turns at work that takes long (turns.go), and by a window of
// calls in progress (window.go).
//
// A batch of Redis commands takes the same retry loop (redis.go). Its connection and
// number stand in for an id. The leader runs it on a draft of the next entry
// (redis_leader.go), and judges each command by its effects (redis_effects.go). Each
// node serves its own subscribers (subscriber.go, channels.go, wakeups.go), and
// tracks what Sentinel's clients ask for (topology.go).
//
// The service reaches Raft and the network through Node and Forwarder alone,
// so its tests run without sockets, in simulated time.
package service
