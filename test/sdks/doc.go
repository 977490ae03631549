// Package sdks runs the own tests of the clients in sdk/ against real servers,
// installs their packages as a user would, and runs their pages' examples.
package sdks
