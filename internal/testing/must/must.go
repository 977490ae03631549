// Package must shortens the steps that set a test up.
package must

import "testing"

// Get returns v, and panics on an error. It is for steps that can fail only on
// a broken machine.
func Get[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Do ends the test on an error.
func Do(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
