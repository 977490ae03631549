//go:build linux

package cli_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/redistest"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func TestRedisKeyIsShownAndRevoked(t *testing.T) {
	t.Parallel()
	h := hostOf(t, t.TempDir(), testcluster.Start(t, testcluster.Config{Nodes: 1, Redis: true}))
	redis := redistest.Dial(t, h.node.RedisAddress, nil)
	testcluster.Eventually(t, "the cluster serves Redis commands", func(context.Context) error {
		if reply := redistest.Format(redis.Must("SELECT", "3")) + redistest.Format(redis.Must("GET", "job")); reply != "+OKnil" {
			return errors.New(reply)
		}
		return nil
	})
	redis.Want("+OK", "SET", "job", "owner-secret", "NX")
	waiter := h.start("exec picket run db3:job -- true")
	view := h.await("db3:job", 1, 1)

	for _, command := range []string{"locks", "show db3:job", "top", "events"} {
		output := h.run(0, "picket "+command)
		h.wantIn(output, "Redis key")
		if output += h.run(0, "picket "+command+" --json"); strings.Contains(output, "owner-secret") {
			t.Errorf("picket %s shows the key's value: %s", command, output)
		}
	}
	h.wantIn(h.run(0, "picket show db3:job"), "no expiry")

	h.revoke(view)
	h.finish(waiter, 0)
	redis.Want("nil", "GET", "job")
}
