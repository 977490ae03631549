package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// The settings of package failpoint.
const (
	clockRateVariable = "PICKET_CLOCK_SLEW_FILE"
	diskDelayVariable = "PICKET_DISK_DELAY_FILE"
)

// failpointBinary returns the program that has those settings, or the one with
// planted bugs if there is one.
func failpointBinary(t *testing.T) string {
	if planted := os.Getenv("PICKET_TEST_BINARY"); planted != "" {
		return planted
	}
	return testcluster.FailpointBinary(t)
}

// knob changes one of those settings on running nodes.
type knob struct {
	t   *testing.T
	dir string
}

// newKnob must be called before the nodes start.
func newKnob(t *testing.T, all nodes, variable string) knob {
	k := knob{t, t.TempDir()}
	for _, n := range all {
		n.Env = append(n.Env, variable+"="+filepath.Join(k.dir, n.Name))
	}
	return k
}

func (k knob) set(n *testcluster.Node, value float64) {
	if err := os.WriteFile(filepath.Join(k.dir, n.Name), fmt.Append(nil, value), 0o600); err != nil {
		k.t.Fatal(err)
	}
}
