package project

import (
	"regexp"
	"slices"
	"testing"
)

// A test that lacks a program calls testcluster.Missing, which fails in CI.
func TestOnlyTheComposeRunCanSkipInCI(t *testing.T) {
	allowed := []string{"internal/testing/testcluster/wait.go", "test/ops/compose_test.go"}
	skip := regexp.MustCompile(`\.(Skip|Skipf|SkipNow)\(`)
	for _, file := range files(t, ".go") {
		if skip.MatchString(read(t, file)) && !slices.Contains(allowed, file) {
			t.Errorf("%s skips a test: call testcluster.Missing", file)
		}
	}
}
