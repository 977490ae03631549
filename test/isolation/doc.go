// Package isolation tests, on real nodes, that one caller cannot cost the others
// their locks.
package isolation
