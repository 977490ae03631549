// Package hostlimit reads the limits that the host puts on this process.
package hostlimit

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime/debug"
	"strconv"
	"strings"
)

// Memory returns the lower of GOMEMLIMIT and the memory limit of the process's
// control group, in bytes, or zero if neither is set.
func Memory() int64 {
	limit := min(debug.SetMemoryLimit(-1), cgroupMemory(os.DirFS("/")))
	if limit == math.MaxInt64 {
		return 0
	}
	return limit
}

// cgroupMemory returns the lowest limit of the process's group and its ancestors,
// or math.MaxInt64. A container sees its own group at the root of the mount.
func cgroupMemory(root fs.FS) int64 {
	// Version 1 shows "no limit" as the largest multiple of the page size.
	const unlimited = 1 << 62
	lowest := int64(math.MaxInt64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // only Linux has it
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		mount, file := "sys/fs/cgroup", "memory.max"
		if controllers == "memory" {
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if controllers != "" {
			continue
		}
		for dir, last := path.Clean("/"+group), false; !last; dir, last = path.Dir(dir), dir == "/" {
			text, _ := fs.ReadFile(root, path.Join(mount, dir, file)) // a missing file, like "max", is no limit
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && limit < unlimited {
				lowest = min(lowest, limit)
			}
		}
	}
	return lowest
}
