package redis

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/testing/redistest"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

type cluster struct{ *testcluster.Cluster }

func start(t *testing.T, config testcluster.Config) cluster {
	config.Redis = true
	return cluster{testcluster.Start(t, config)}
}

// dial returns a connection on which PING has worked. A node that has just started or
// resumed may turn the first ones away.
func (c cluster) dial(t *testing.T, n *testcluster.Node) (client *redistest.Client) {
	t.Helper()
	testcluster.Eventually(t, n.Name+" to answer PING", func(ctx context.Context) error {
		conn, err := redistest.Connect(ctx, n.RedisAddress, c.ClientTLS)
		if err != nil {
			return err
		}
		client = redistest.Over(t, conn.Conn)
		reply, err := client.Do("PING")
		if err == nil && strings.HasPrefix(reply.Text, "LOADING") {
			return fmt.Errorf("it said %s", reply.Text)
		}
		return err
	})
	return client
}

// script runs lines of the form "command => reply".
func script(t *testing.T, c *redistest.Client, lines string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		command, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		c.Want(want, strings.Fields(command)...)
	}
}

// until repeats a command until its reply has the text.
func until(t *testing.T, c *redistest.Client, text string, command ...string) {
	t.Helper()
	testcluster.Eventually(t, fmt.Sprint(command, " to give ", text), func(context.Context) error {
		if got := redistest.Format(c.Must(command...)); !strings.Contains(got, text) {
			return fmt.Errorf("it gave %s", got)
		}
		return nil
	})
}

func token(t *testing.T, c *redistest.Client, key, owner string) uint64 {
	t.Helper()
	reply := c.Must("PICKET.TOKEN", key, owner)
	if reply.Kind != resp.KindInteger {
		t.Fatalf("the token of %s is %s", key, redistest.Format(reply))
	}
	return uint64(reply.Int)
}

func hostAndPort(n *testcluster.Node) string { return strings.Replace(n.RedisAddress, ":", " ", 1) }
