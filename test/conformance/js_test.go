package conformance

import (
	"path/filepath"
	"testing"

	"github.com/picketlock/picket/internal/testing/sdkbuild"
)

func TestJS(t *testing.T) {
	runSuite(t, []string{"node", filepath.Join(sdkbuild.JS(t), "test", "conformance-driver.mjs")})
}
