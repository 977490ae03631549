package redisapi

import (
	"net"
	"testing"
)

func TestBatchOfAClientThatHungUpIsAbandoned(t *testing.T) {
	f := newFake(t, 0)
	c := f.dial()
	write(t, c, "GET hold;PING;DEL a")
	if err := c.Conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	c.Next("-ERR outcome unknown...", "-LOADING the client has closed...", "-LOADING the client has closed...")
	f.wantBatches("#1 db0 [[GET hold]]")
}
