package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/internal/durable"
	"github.com/picketlock/picket/internal/reload"
)

const (
	identityFile = "node.json"
	folderFormat = 1
)

// Identity is what a data folder says of itself.
type Identity struct {
	Format int            `json:"format"`
	ID     hraft.ServerID `json:"id"`
	Founding
	// Joined says that the node has been a voter. If it is a member no longer
	// it was removed, and does not ask to come back.
	Joined bool `json:"joined"`
}

// Founding is what was settled when the cluster was formed. Every node keeps
// it, since any may turn out to write the cluster's first entry.
type Founding struct {
	Cluster    string        `json:"cluster"`
	TokenFloor uint64        `json:"token_floor"`
	HoldOff    time.Duration `json:"hold_off_ns"`
}

// readIdentity returns the zero identity for a new folder.
func readIdentity(dir string) (Identity, error) {
	var id Identity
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
		return id, Damaged(fmt.Errorf("%s: %w", identityFile, err))
	case id.Format < 1 || id.ID == "":
		return id, Damaged(errors.New(identityFile + " lacks its format or id"))
	}
	return id, nil
}

// write replaces the folder's identity, wholly or not at all.
func (id *Identity) write(dir string) error {
	data, err := json.MarshalIndent(id, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(dir, identityFile), append(data, '\n'))
}
