//go:build !linux

package testcluster

import "syscall"

// dieWithParent asks for nothing, since macOS has no parent-death signal. A
// test that times out there leaves its processes running.
func dieWithParent() *syscall.SysProcAttr { return nil }

// awaitStop has nothing to wait for: macOS suspends a process as it sends SIGSTOP.
func awaitStop(int) {}
