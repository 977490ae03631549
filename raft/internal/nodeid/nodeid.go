// Package nodeid defines how hashicorp/raft names and addresses a node.
//
// An id is NAME/RANDOM, and is stored with the node's data. A node that loses
// its folder gets a new id, so it cannot vote as a member that remembers more
// than it does.
//
// An address is ID@HOST:PORT. It includes the id because hashicorp/raft dials,
// and pools connections, by address alone.
package nodeid

import (
	"crypto/rand"
	"strings"

	hraft "github.com/hashicorp/raft"
)

// New returns an id that no node has had.
func New(name string) hraft.ServerID { return hraft.ServerID(name + "/" + rand.Text()[:16]) }

// Name returns the name in an id.
func Name(id hraft.ServerID) string {
	name, _, _ := strings.Cut(string(id), "/")
	return name
}

// Address returns the address of the node with an id at a HOST:PORT.
func Address(id hraft.ServerID, hostPort string) hraft.ServerAddress {
	return hraft.ServerAddress(string(id) + "@" + hostPort)
}

// Split reverses Address.
func Split(address hraft.ServerAddress) (id hraft.ServerID, hostPort string) {
	before, hostPort, _ := strings.Cut(string(address), "@")
	return hraft.ServerID(before), hostPort
}
