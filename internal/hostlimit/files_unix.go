//go:build unix

package hostlimit

import (
	"math"
	"syscall"
)

// OpenFiles returns how many files the process may have open, or zero if that is
// not known. The Go runtime has already raised the soft limit to the hard one.
func OpenFiles() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	return int(min(limit.Cur, math.MaxInt32))
}
