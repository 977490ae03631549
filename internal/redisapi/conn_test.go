package redisapi

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picketlock/picket/internal/service"
)

// simulate runs a test in simulated time.
func simulate(t *testing.T, test func(*testing.T, *fake)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFake(t, 0)) })
}

func TestPipelineSharesABatchAndKeepsItsOrder(t *testing.T) {
	simulate(t, func(t *testing.T, f *fake) {
		c := f.pipe()
		write(t, c, "GET a;GET b;SELECT 3;GET alone;GET c;KEYS *;GET;GET d;QUIT;GET e")
		c.Next("$a", "$b", "+OK", "$alone", "$c", "-ERR unknown command 'KEYS'...", "-ERR wrong number of arguments for 'get' command", "$d", "+OK")
		c.WantClosed()
		f.wantBatches("#1 db0 [[GET a] [GET b]]", "#2 db3 [[GET alone] [GET c]]", "#3 db3 [[GET c]]", "#4 db3 [[GET d]]")
	})
}

func TestFailedBatchStopsItsPipeline(t *testing.T) {
	for code, want := range map[string]string{"unavailable": "-LOADING why", "outcome_unknown": "-ERR outcome unknown: why"} {
		simulate(t, func(t *testing.T, f *fake) {
			c := f.pipe()
			writeRaw(t, c, "GET "+code+"\nGET a\nPING\nGET b\nGET")
			c.Next(want, want, "+PONG", "-LOADING an earlier command...")
			writeRaw(t, c, " c\n")
			c.Next("-LOADING an earlier command...")
			c.Want("$d", "GET", "d")
			f.wantBatches("#1 db0 [[GET "+code+"] [GET a]]", "#2 db0 [[GET d]]")
		})
	}
}

func TestRefusalsHaveRedisCodes(t *testing.T) {
	simulate(t, func(t *testing.T, f *fake) {
		c := f.pipe()
		c.Want("-LOADING why", "GET", "overloaded")
		c.Want("-NOPERM why", "GET", "forbidden")
		c.Want("-ERR why", "GET", "invalid")
		c.Want("-NOAUTH...", "GET", "unauthenticated")
		c.WantClosed()
	})
}

func TestNoPartOfATransactionRuns(t *testing.T) {
	simulate(t, func(t *testing.T, f *fake) {
		const refused, dropped = "-ERR unknown command 'MULTI'...", "-ERR Picket does not serve MULTI..."
		c := f.pipe()
		write(t, c, "MULTI;DEL a;SELECT 1;EXEC;GET b")
		c.Next(refused, dropped, dropped, "-EXECABORT...", "$b")

		write(t, c, "MULTI") // a client that writes each command by itself
		time.Sleep(multiWait / 2)
		write(t, c, "DEL a")
		c.Next(refused, dropped)
		time.Sleep(time.Hour)
		c.Want(dropped, "DEL", "a")
		c.Want("+OK", "DISCARD")

		c.Want(refused, "MULTI") // a client that sees the refusal in time
		c.Want("$c", "GET", "c")
		c.Want("-ERR unknown command 'EXEC'...", "EXEC")
		f.wantBatches("#1 db0 [[GET b]]", "#2 db0 [[GET c]]")
	})
}

func TestNothingRunsBeforeAuth(t *testing.T) {
	simulate(t, func(t *testing.T, f *fake) {
		f.password.Store(new("key"))
		c := f.pipe()
		for _, command := range []string{"GET a", "PING", "INFO", "HELLO 3", "SUBSCRIBE a", "SENTINEL MASTERS", "CLIENT ID", "MULTI"} {
			c.Want("-NOAUTH...", strings.Fields(command)...)
		}
		write(t, c, "AUTH wrong;HELLO 3 AUTH default wrong;HELLO 3 AUTH default key SETNAME \"a b\";GET a;AUTH anybody key;AUTH wrong;GET b;CLIENT GETNAME")
		c.Next("-WRONGPASS...", "-WRONGPASS...", "-ERR Client names...", "-NOAUTH...", "+OK", "-WRONGPASS...", "$b", "nil")
		time.Sleep(time.Hour)
		c.Want("+PONG", "PING")
		f.password.Store(new("another"))
		c.Want("-NOAUTH this connection's API key...", "PING")
		c.WantClosed()
		f.wantBatches("#1 db0 [[GET b]]")
	})
}

func TestAnonymousClientsGetLittle(t *testing.T) {
	simulate(t, func(t *testing.T, f *fake) {
		f.password.Store(new("key"))
		large, chatty, deaf := f.pipe(), f.pipe(), f.pipe()
		writeRaw(t, large, "*2\r\n$4\r\nAUTH\r\n$9000\r\n")
		large.Next("-ERR Protocol error: a command may have at most 8192 bytes and 16 arguments (before AUTH)")
		large.WantClosed()

		write(t, deaf, strings.Repeat("PING;", 1000))
		synctest.Wait()
		deaf.WantClosed()

		time.Sleep(readTimeout - time.Second)
		chatty.Want("-WRONGPASS...", "AUTH", "guess")
		time.Sleep(2 * time.Second)
		chatty.Next("-NOAUTH Authentication required within 10s.")
		chatty.WantClosed()
	})
}

func TestSlowCommandIsRefused(t *testing.T) {
	simulate(t, func(t *testing.T, f *fake) {
		c := f.pipe()
		writeRaw(t, c, "PI")
		for range 3 { // always within a command, but making progress
			time.Sleep(readTimeout * 2 / 3)
			writeRaw(t, c, "NG\nPI")
			c.Next("+PONG")
		}
		began := time.Now()
		time.Sleep(readTimeout * 2 / 3)
		writeRaw(t, c, "N")
		c.Next("-ERR Protocol error: the rest of the command did not arrive...")
		if took := time.Since(began); took != readTimeout {
			t.Errorf("refused after %v", took)
		}
	})
}

func TestDismissalAnswersWhatIsPending(t *testing.T) {
	for why, dismiss := range map[string]func(*fake){
		"this node is stopping":           func(f *fake) { go f.Close(context.Background()) },
		"this node cannot reach a leader": func(f *fake) { f.setTopology(service.Topology{NoQuorum: true}) },
	} {
		simulate(t, func(t *testing.T, f *fake) {
			idle, busy := f.pipe(), f.pipe()
			write(t, busy, "GET hold;PING;GET a")
			synctest.Wait()
			dismiss(f)
			idle.WantClosed()
			time.Sleep(time.Second)
			close(f.release)
			busy.Next("$hold", "-LOADING "+why+"...", "-LOADING "+why+"...")
			busy.Want("-LOADING "+why+"...", "GET", "b") // as if it had been on its way
			busy.WantClosed()
			f.wantBatches("#1 db0 [[GET hold]]")
		})
	}
}

func TestBatchThatOutlastsShutdownIsUnknown(t *testing.T) {
	simulate(t, func(t *testing.T, f *fake) {
		c := f.pipe()
		write(t, c, "GET hold")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		synctest.Wait()
		go f.Close(ctx)
		c.Next("-ERR outcome unknown...")
		c.WantClosed()
	})
}

func TestNodeWithNoQuorumFailsAHealthCheck(t *testing.T) {
	simulate(t, func(t *testing.T, f *fake) {
		f.setTopology(service.Topology{NoQuorum: true})
		synctest.Wait()
		c := f.pipe()
		c.Want("-LOADING...", "PING")
		c.WantClosed()
	})
}

func TestSentinelWaitsForAMaster(t *testing.T) {
	simulate(t, func(t *testing.T, f *fake) {
		c := f.pipe()
		c.Want("-LOADING...", "SENTINEL", "MASTERS")
		write(t, c, "sentinel get-master-addr-by-name any")
		synctest.Wait()
		f.setTopology(service.Topology{Master: service.RedisMember{Name: "n2", Address: "[::1]:6379"}})
		c.Next("[$::1 $6379]")
	})
}
