// Package compat checks that a program written against a release keeps working.
//
// Each file in testdata/released lists what one release offered, a fact to a
// line: its commands, flags, variables, exit codes, routes, fields and metrics.
// The tests derive the same kind of list from today's program, which must have
// every released line. apidiff does the same for the exported Go names.
//
// To record a new release, run this in a checkout of it:
//
//	go test ./test/compat -run TestNothingReleasedIsGone -record COMMIT
package compat
