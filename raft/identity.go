package raft

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/durable"
	"github.com/picketlock/picket/internal/reload"
)

const (
	identityFile = "node.json"
	folderFormat = 1
)

// identity is what a data folder says of itself.
type identity struct {
	Format int `json:"format"`
	// ID is NAME/RANDOM. A node that loses its folder gets a new one, so it
	// cannot vote as a member that remembers more than it does.
	ID hraft.ServerID `json:"id"`
	founding
	// Joined says that the node has been a voter. If it is a member no longer
	// it was removed, and does not ask to come back.
	Joined bool `json:"joined"`
}

// founding is what was settled when the cluster was formed. Every node keeps
// it, since any may turn out to write the cluster's first entry.
type founding struct {
	Cluster    string        `json:"cluster"`
	TokenFloor uint64        `json:"token_floor"`
	HoldOff    time.Duration `json:"hold_off_ns"`
}

// nameOf returns the name in a node's id.
func nameOf(id hraft.ServerID) string {
	name, _, _ := strings.Cut(string(id), "/")
	return name
}

// joinAddress makes the address that Raft knows a node by. It holds the id
// because Raft dials, and pools connections, by address alone.
func joinAddress(id hraft.ServerID, hostPort string) hraft.ServerAddress {
	return hraft.ServerAddress(string(id) + "@" + hostPort)
}

func splitAddress(address hraft.ServerAddress) (hraft.ServerID, Peer) {
	id, hostPort, _ := strings.Cut(string(address), "@")
	return hraft.ServerID(id), Peer{Name: nameOf(hraft.ServerID(id)), Address: hostPort}
}

// readIdentity returns the zero identity for a new folder.
func readIdentity(dir string) (identity, error) {
	var id identity
	data, err := reload.ReadText(filepath.Join(dir, identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		return id, nil
	}
	if err != nil {
		return id, err
	}
	err = json.Unmarshal(data, &id)
	switch {
	case id.Format > folderFormat:
		return id, fmt.Errorf("it has format %d, from a newer Picket, and this one reads format %d: run the newer release", id.Format, folderFormat)
	case err != nil:
		return id, damaged(fmt.Errorf("%s: %w", identityFile, err))
	case id.Format < 1 || id.ID == "":
		return id, damaged(errors.New(identityFile + " lacks its format or id"))
	}
	return id, nil
}

// write replaces the folder's identity, wholly or not at all.
func (id *identity) write(dir string) error {
	data, err := json.MarshalIndent(id, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(dir, identityFile), append(data, '\n'))
}
