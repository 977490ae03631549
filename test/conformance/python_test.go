package conformance

import (
	"path/filepath"
	"testing"

	"github.com/picketlock/picket/internal/testing/sdkbuild"
)

func runPythonSuite(t *testing.T, style string) {
	dir, python := sdkbuild.Python(t)
	runSuite(t, []string{python, filepath.Join(dir, "tests", "conformance_driver.py"), style})
}

func TestPythonAsyncio(t *testing.T) { runPythonSuite(t, "asyncio") }
