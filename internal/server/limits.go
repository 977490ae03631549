package server

import (
	"cmp"
	"context"
	"log/slog"
	"math"

	"github.com/picketlock/picket/internal/hostlimit"
)

// The parts of Config.Memory. Package httpapi takes a quarter for requests
// and replies, and the history and the ended ids up to about 200 MB.
const (
	// The state has a fifth, since a follower that is sent a snapshot has two states.
	memoryPerStateByte  = 5
	memoryPerConnection = 384 << 10
	memoryPerWait       = 96 << 10
)

const (
	// An eighth of the open files, within these bounds, is kept from clients: for the
	// data folder, the peers and the links to the leader.
	minSpareFiles, maxSpareFiles = 64, 1024
	// fewConnections is when the limit on open files deserves a warning.
	fewConnections = 4000
)

// fitMemory lowers the limits that are at their defaults to what Memory allows.
func (c *Config) fitMemory() {
	if c.Memory == 0 {
		c.MaxStateBytes = cmp.Or(c.MaxStateBytes, DefaultMaxStateBytes)
		return
	}
	c.MaxStateBytes = cmp.Or(c.MaxStateBytes, int(min(c.Memory/memoryPerStateByte, DefaultMaxStateBytes)))
	if c.MaxConnections == DefaultMaxConnections {
		c.MaxConnections = max(int(min(c.Memory/memoryPerConnection, DefaultMaxConnections)), minConnections)
	}
	if c.MaxWaits == DefaultMaxWaits {
		c.MaxWaits = int(min(c.Memory/memoryPerWait, DefaultMaxWaits))
	}
}

// fitOpenFiles lowers MaxConnections to what the process may open, and returns how
// many links to the leader fit beside them. Past the limit, the node could accept no
// connection at all, and could not extend its log.
func (c *Config) fitOpenFiles() (maxLinks int) {
	limit := hostlimit.OpenFiles()
	files := cmp.Or(limit, math.MaxInt32) / max(c.nodesInProcess, 1)
	spare := min(max(files/8, minSpareFiles), maxSpareFiles)
	if fits := max(files-spare, minConnections); c.MaxConnections > fits {
		level := slog.LevelInfo
		if fits < fewConnections || c.MaxConnections != DefaultMaxConnections {
			level = slog.LevelWarn
		}
		c.Log.Log(context.Background(), level, "lowered --max-connections to fit the limit on open files: for more, raise ulimit -n, or LimitNOFILE in systemd",
			"open_files", limit, "was", c.MaxConnections, "max-connections", fits)
		c.MaxConnections = fits
	}
	return spare / 4
}

func (c *Config) logMemoryLimits() {
	if c.Memory > 0 {
		c.Log.Info("fitted the default limits to the process's memory limit", "memory", c.Memory,
			"max-state-bytes", c.MaxStateBytes, "max-connections", c.MaxConnections, "max-waits", c.MaxWaits)
	}
}
