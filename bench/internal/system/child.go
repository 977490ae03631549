package system

import (
	"fmt"
	"os"
)

// The first arguments that make this program one of its own servers.
const (
	etcdNodeArg = "etcd-node"
	relayArg    = "delaying-relay"
)

// ServeChild never returns if this process was started as an etcd node or a relay.
func ServeChild() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 4 && args[0] == etcdNodeArg:
		err = serveEtcd(args[1], args[2], args[3])
	case len(args) > 2 && args[0] == relayArg:
		err = serveRelay(args[1], args[2:])
	default:
		return
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}
