//go:build slow

package conformance

import "testing"

func TestSlowPythonThreads(t *testing.T) { runPythonSuite(t, "threads") }
