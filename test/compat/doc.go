// Package compat checks that a program written against a release keeps working.
//
// Each file in testdata/released lists what one release offered, a fact to a
// line: its commands, flags, variables, exit codes, routes, fields, metrics, Redis
// commands and exported Go names. The folders there have such lists for the clients
// in other languages. The tests derive the same kind of list from today's source,
// which must have every released line. Maven checks the lists of the Java modules.
//
// The first release's list has no Go names: apidiff compares those with its commit.
//
// CONTRIBUTING.md says how to record a release.
package compat
