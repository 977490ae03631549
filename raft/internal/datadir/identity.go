package datadir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	hraft "github.com/hashicorp/raft"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/picketlock/picket/raft/internal/disk"
)

const (
	identityFile = "node.json"
	maxFormat    = 2
)

// Identity is what a data folder says of itself.
type Identity struct {
	Format int            `json:"format"`
	ID     hraft.ServerID `json:"id"`
	Bootstrap
	// Joined says that the node has been a voter. If it is a member no longer
	// it was removed, and does not ask to come back.
	Joined bool `json:"joined"`
	// Migrating says that the folder has begun its move to format 2, and that
	// raft.db still holds the log.
	Migrating bool `json:"migrating,omitempty"`
}

// migrated reports whether the log is in segments, and every file has a checksum.
func (id Identity) migrated() bool { return id.Format >= 2 && !id.Migrating }

// Bootstrap is what was fixed when the cluster was bootstrapped. Every node keeps
// it, since any may turn out to write the cluster's first entry.
type Bootstrap struct {
	Cluster    string        `json:"cluster"`
	TokenFloor uint64        `json:"token_floor"`
	HoldOff    time.Duration `json:"hold_off_ns"`
	// StartFormat is 2 if all of the first members could read format 2.
	StartFormat int `json:"start_format,omitempty"`
}

// Identity returns what node.json says.
func (d *Dir) Identity() Identity { return *d.identity.Load() }

// UpdateIdentity stores a change to the identity. A failure stops the node.
func (d *Dir) UpdateIdentity(change func(*Identity)) error {
	d.updating.Lock()
	defer d.updating.Unlock()
	id := d.Identity()
	if change(&id); id == d.Identity() {
		return nil
	}
	if err := d.writeIdentity(id); err != nil {
		d.config.Fail(err)
		return err
	}
	d.identity.Store(&id)
	return nil
}

// writeIdentity adds no checksum in format 1: the previous release would not
// update it.
func (d *Dir) writeIdentity(id Identity) error {
	text, err := json.Marshal(id)
	if err != nil {
		return err
	}
	if id.Format >= 2 {
		text = disk.Seal(text)
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, append(text, '\n'), "", "  "); err != nil {
		return err
	}
	return disk.ReplaceFile(d.medium.fs, d.path(identityFile), indented.Bytes())
}

// readIdentity returns the zero identity for a new folder.
func (d *Dir) readIdentity() (Identity, error) {
	path := d.path(identityFile)
	text, err := disk.ReadFile(d.medium.fs, path)
	if errors.Is(err, fs.ErrNotExist) {
		return Identity{}, nil
	}
	if err != nil {
		return Identity{}, err
	}
	id, err := parseIdentity(text)
	switch {
	case id.Format > maxFormat:
		return id, fmt.Errorf("it has format %d, from a newer Picket, and this one reads format %d: run the newer release. "+
			"If none has run here, %s is damaged: empty the folder, and the node rejoins its cluster as new", id.Format, maxFormat, identityFile)
	case err != nil:
		return id, disk.Damaged("%s: %w", path, err)
	}
	return id, nil
}

// parseIdentity returns the format even with an error, if it can be read.
func parseIdentity(text []byte) (Identity, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return Identity{}, err
	}
	var stored struct {
		Identity
		Checksum string `json:"checksum"`
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields() // a changed name would pass for an empty field
	if err := decoder.Decode(&stored); err != nil {
		return stored.Identity, err
	}
	if err := disk.CheckSeal(text); err != nil && (stored.Format > 1 || !errors.Is(err, disk.ErrUnsealed)) {
		return stored.Identity, err
	}
	if stored.Format < 1 || stored.ID == "" {
		return stored.Identity, errors.New("it lacks its format or id")
	}
	return stored.Identity, nil
}
