package redisapi

import (
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/service"
)

// The replies are more than the kernel holds for a client that is not reading.
func TestLongPipelineBeforeAnyRead(t *testing.T) {
	f := newFake(t, 0)
	f.quiet = true
	c, padding := f.dial(), strings.Repeat("x", 10_000)
	commands := make([][]string, 1400)
	for i := range commands {
		commands[i] = []string{"GET", strconv.Itoa(i) + padding}
	}
	if err := c.Send(commands...); err != nil {
		t.Fatal(err)
	}
	for _, command := range commands {
		if reply, err := c.Receive(); reply.Text != command[1] {
			t.Fatalf("got %.10q, %v; want %.10q", reply.Text, err, command[1])
		}
	}
}

func TestUnreadRepliesAreBounded(t *testing.T) {
	echo := resp.Bulks("ECHO", strings.Repeat("x", 7000)).Append(nil, false)
	for memory, bound := range map[int64]int{0: maxBacklog, 32 << 20: 1 << 20} { // a connection's limit, and the node's
		synctest.Test(t, func(t *testing.T) {
			f := newFake(t, memory)
			deaf, sent, began := f.pipe(), 0, time.Now()
			for n, err := 0, error(nil); err == nil; sent += n {
				n, err = deaf.Write(echo)
			}
			synctest.Wait()
			if sent < bound*9/10 || sent > bound*11/10 || time.Since(began) > writeTimeout {
				t.Errorf("the server took %d bytes in %v, and the bound is %d", sent, time.Since(began), bound)
			}
			f.pipe().Want("+PONG", "PING")
		})
	}
}

func TestLargeCommandsShareOneCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake(t, 64<<20)
		unfinished := "*2\r\n$4\r\nECHO\r\n$500000\r\n" + strings.Repeat("x", 400_000)
		first, second, small := f.pipe(), f.pipe(), f.pipe()
		writeRaw(t, first, unfinished)
		writeRaw(t, second, unfinished)
		second.Next("-LOADING large commands take up...")
		second.WantClosed()
		small.Want("$a", "GET", "a")
		writeRaw(t, first, strings.Repeat("x", 100_000)+"\r\n")
		first.Next("$xxx...")
		if synctest.Wait(); f.input.Used() != 0 {
			t.Errorf("an idle connection holds %d bytes", f.input.Used())
		}
	})
}

func TestLargestBatchFitsTheService(t *testing.T) {
	if largest := maxBatchBytes + commandLimits.Bytes + service.RedisBatchSize(make([]string, commandLimits.Arguments)); largest > service.MaxRedisBatchBytes {
		t.Errorf("a batch may have %d bytes", largest)
	}
}

// BenchmarkRoundTrip measures the front and its client, with no Raft.
func BenchmarkRoundTrip(b *testing.B) {
	f := newFake(b, 0)
	f.quiet = true
	c, reply := f.dial(), make([]byte, 64)
	command := resp.Bulks("SET", "stock/42", "owner", "NX", "PX", "30000").Append(nil, false)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := c.Write(command); err != nil {
			b.Fatal(err)
		}
		if _, err := c.Read(reply); err != nil {
			b.Fatal(err)
		}
	}
}
