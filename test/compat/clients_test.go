package compat

import (
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/sdkbuild"
)

func TestNothingReleasedIsGoneFromPython(t *testing.T) {
	dir, python := sdkbuild.Python(t)
	surfaceOf(run(t, dir, python, "tests/list_api.py")).check(t, "testdata/released/python")
}

func TestNothingReleasedIsGoneFromTypeScript(t *testing.T) {
	surfaceOf(run(t, sdkbuild.JS(t), "node", "test/list-api.mjs")).check(t, "testdata/released/typescript")
}

func surfaceOf(list string) surface {
	s := surface{}
	for line := range strings.Lines(list) {
		s.add(strings.TrimSpace(line))
	}
	return s
}
