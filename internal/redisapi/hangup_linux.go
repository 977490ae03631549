package redisapi

import (
	"net"

	"golang.org/x/sys/unix"
)

// hasHungUp reports whether the client has closed its end, even behind unread input.
func hasHungUp(conn net.Conn) bool {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return false
	}
	raw, _ := tcp.SyscallConn() // fails only for a nil connection
	poll := []unix.PollFd{{Events: unix.POLLRDHUP}}
	err := raw.Control(func(fd uintptr) {
		poll[0].Fd = int32(fd)
		_, _ = unix.Poll(poll, 0) // a failure leaves no events
	})
	return err != nil || poll[0].Revents != 0
}
