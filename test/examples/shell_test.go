package examples

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// script returns the shell example with another command.
func script(t *testing.T, command string) language {
	return language{"shell", func(lock, ttl, wait string) *exec.Cmd {
		cmd := shell(t).command(lock, ttl, wait)
		cmd.Args[len(cmd.Args)-1] = command
		return cmd
	}}
}

func TestShellSupervisesItsCommand(t *testing.T) {
	t.Parallel()
	node := testcluster.Start(t, testcluster.Config{Nodes: 1}).Nodes[0]
	endpoints := []string{node.Listen}
	const announce = `echo "holding with token $PICKET_TOKEN"; `

	t.Run("PassesOnSignalAndExitCode", func(t *testing.T) {
		command := `trap 'exit 7' TERM; ` + announce + `while :; do sleep 0.1; done`
		holder := script(t, command).start(t, settings{lock: "signal", ttl: long, endpoints: endpoints})
		holder.token()
		holder.Signal(syscall.SIGTERM)
		holder.exits(7, "")
		wantHistory(t, node, "signal", "granted, ended released")
	})

	t.Run("KillsAGroupThatIgnoresTheLoss", func(t *testing.T) {
		command := `trap '' TERM; sleep 600 & echo "child $!"; ` + announce + `wait`
		holder := script(t, command).start(t, settings{lock: "stubborn", ttl: 6, wait: long, endpoints: endpoints})
		if err := node.Revoke(t.Context(), api.RevokeRequest{Lock: "stubborn", Token: holder.token()}); err != nil {
			t.Fatal(err)
		}
		holder.exits(76, "lost stubborn")
		var child int
		if _, err := fmt.Sscanf(holder.Log(), "child %d", &child); err != nil {
			t.Fatal(err)
		}
		testcluster.Eventually(t, "the command's child to die", func(context.Context) error {
			// An orphan stays a zombie where process 1 does not reap.
			if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", child)); err == nil && !strings.Contains(string(stat), ") Z ") {
				return errors.New(string(stat))
			}
			return nil
		})
	})
}
