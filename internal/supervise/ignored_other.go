//go:build !(cgo && (linux || darwin || freebsd))

package supervise

// restoreIgnored can do nothing without cgo, because the Go runtime has already
// replaced the inherited dispositions. It keeps those of SIGHUP, SIGINT and the
// job-control signals, so these still stay ignored.
func restoreIgnored() {}
