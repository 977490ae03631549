//go:build !unix

package hostlimit

// OpenFiles returns zero: the system has no such limit.
func OpenFiles() int { return 0 }
