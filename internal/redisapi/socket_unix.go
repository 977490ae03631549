//go:build unix

package redisapi

import (
	"net"
	"syscall"
)

// nonblockingWriter returns a function that writes as much as the kernel takes at
// once. It leaves any error for the next ordinary write to find.
func nonblockingWriter(conn net.Conn) func([]byte) int {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return func([]byte) int { return 0 }
	}
	raw, _ := tcp.SyscallConn() // fails only for a nil connection
	var data []byte
	var written int
	write := func(fd uintptr) bool {
		written, _ = syscall.Write(int(fd), data)
		return true
	}
	return func(p []byte) int {
		data, written = p, 0
		_ = raw.Write(write)
		data = nil
		return max(written, 0)
	}
}
