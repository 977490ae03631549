// Package conformance checks every client against docs/client-rules.md, on real
// clusters. README.md describes the line protocol that drives a client.
package conformance
