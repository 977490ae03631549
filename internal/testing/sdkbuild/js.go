package sdkbuild

import (
	"testing"

	"github.com/picketlock/picket/internal/testing/testcluster"
)

// JS returns a built copy of sdk/js, with its development dependencies and, as
// picketlock.tgz, its package.
func JS(t testing.TB) string {
	t.Helper()
	testcluster.Require(t, "node", "apt-get install nodejs")
	testcluster.Require(t, "npm", "apt-get install npm")
	return Build(t, "js", "npm ci --no-audit --no-fund --prefer-offline; npm pack; mv picketlock-*.tgz picketlock.tgz")
}
