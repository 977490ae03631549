//go:build slow

package redis

import (
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestSlowRedisWaitsForFormat2(t *testing.T) {
	c := cluster{testcluster.Start(t, testcluster.Config{Binary: testcluster.Released(t)})}
	upgrade := func(n *testcluster.Node) {
		n.Binary, n.RedisAddress = testcluster.Binary(t), testcluster.Address(t)
		n.Restart()
		c.WaitReady()
	}
	for _, n := range c.Nodes[:2] {
		upgrade(n)
		c.dial(t, n).Want("-ERR the Redis protocol needs format 2...", "SET", "a", "1")
	}
	upgrade(c.Nodes[2])
	until(t, c.dial(t, c.Nodes[0]), "+OK", "SET", "a", "1", "NX")
}
