// Command embedded builds a node from packages raft and httpapi, as a program
// outside this module can. Its arguments are an address and a data folder.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/httpapi"
	"github.com/picketlock/picket/raft"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func dial(ctx context.Context, to raft.Peer) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", to.Address)
}

func main() {
	time.AfterFunc(time.Minute, func() { log.Fatal("timed out") })
	ctx, address, registry := context.Background(), os.Args[1], prometheus.NewRegistry()
	listener, err := net.Listen("tcp", address)
	check(err)
	node, err := raft.Open(raft.Config{
		Name: "n1", DataDir: os.Args[2], Peers: []raft.Peer{{"n1", address}}, Dial: dial,
		ElectionTimeout: 200 * time.Millisecond, MaxClaims: 100, SnapshotEntries: 100,
		Version: "embedded", Log: slog.Default(), Metrics: registry, Wall: time.Now,
	})
	check(err)
	server := httpapi.New(httpapi.Config{Node: node, DialLeader: dial, MaxConnections: 100, MaxWaits: 100, Metrics: registry, Log: slog.Default()})
	go server.Serve(listener)

	for done := make(chan *raft.Request, 1); ; time.Sleep(10 * time.Millisecond) {
		node.Submit([]*raft.Request{{Done: done, Command: fsm.Command{Op: fsm.OpAcquire, ID: "embedded-claim-0001", Locks: []string{"a"}, TTL: time.Hour}}})
		if request := <-done; !errors.Is(request.Err, raft.ErrNotApplied) {
			check(request.Err)
			if request.Result.Token > 0 && request.Lease > 0 {
				fmt.Println("granted through raft")
			}
			break
		}
	}

	c, err := client.New(client.Config{Endpoints: []string{address}})
	check(err)
	if _, err := c.TryLock(ctx, "a"); errors.Is(err, client.ErrBusy) {
		fmt.Println("busy through httpapi")
	}
	node.Read(func(state *fsm.State) { fmt.Println("holders:", state.Lock("a").HolderCount) })
	check(c.Close())
	server.Close(ctx)
	check(node.Close())
}
