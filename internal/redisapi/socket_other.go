//go:build !unix

package redisapi

import "net"

// nonblockingWriter writes nothing here, so every reply goes through the backlog.
func nonblockingWriter(net.Conn) func([]byte) int { return func([]byte) int { return 0 } }
