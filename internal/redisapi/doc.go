// Package redisapi is a node's Redis front. It reads commands, answers those that
// concern only the connection, and hands the rest to the lock service in batches.
// Authorization, quotas, forwarding and retries belong to the service.
//
// One goroutine serves a connection (conn.go). It reads once, gathers the commands
// that have arrived into a batch, waits for that to commit, and writes all replies
// at once (batch.go). A connection therefore has one batch at a time, and its
// commands and replies keep their order. A write never waits for the client to read
// until a bounded backlog is full (socket.go), so a client may send a long pipeline
// before it reads. Only a connection that subscribes has a second goroutine
// (pubsub.go).
//
// A command has three outcomes, and clients treat each differently: its reply;
// LOADING if it was certainly not applied, which they retry; and a plain ERR if that
// is unknown, which they must not. A closed connection tells them nothing, and
// several then resend. So the front never just hangs up on a command: it dismisses
// the connection, which answers what has arrived and only then closes. It does so
// when the node stops, has no quorum, or wakes from a pause (monitor.go).
//
// For clients with no load balancer, every node also answers as a Sentinel does
// (sentinel.go).
package redisapi
