//go:build !unix

package daemon

func ignoreTerminalStop() {}
