//go:build !linux

package redisapi

import "net"

// hasHungUp cannot tell here, so a batch ends only by the service's own time limit.
func hasHungUp(net.Conn) bool { return false }
