package keys

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/picketlock/picket/internal/durable"
	"github.com/picketlock/picket/internal/reload"
)

const (
	// secretPrefix lets people and secret scanners tell what a leaked string is.
	secretPrefix = "picket_"
	editPatience = 5 * time.Second
)

// List returns the keys of the file at path, in the file's order.
func List(path string) ([]Key, error) {
	entries, err := read(path)
	list := make([]Key, len(entries))
	for i, e := range entries {
		list[i] = e.Key
		list[i].Rotating = e.OldHash != nil
	}
	return list, err
}

// Add gives key a new secret, and stores the secret's hash in the file at
// path, which it creates if need be.
func Add(path string, key Key) (secret string, err error) {
	secret = secretPrefix + rand.Text()
	err = edit(path, func(entries []entry) ([]entry, error) {
		if slices.ContainsFunc(entries, named(key.Name)) {
			return nil, fmt.Errorf("%s already has a key named %q: remove it first, or choose another name", path, key.Name)
		}
		return append(entries, entry{Key: key, Hash: sha256.Sum256([]byte(secret))}), nil
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

// Remove takes the key of that name out of the file at path.
func Remove(path, name string) error {
	return edit(path, func(entries []entry) ([]entry, error) {
		if !slices.ContainsFunc(entries, named(name)) {
			return nil, fmt.Errorf("%s has no key named %q", path, name)
		}
		return slices.DeleteFunc(entries, named(name)), nil
	})
}

// Rotate gives a key a second secret. The first works until Retire.
func Rotate(path, name string) (secret string, err error) {
	secret = secretPrefix + rand.Text()
	err = editKey(path, name, func(e *entry) error {
		if e.OldHash != nil {
			return fmt.Errorf("key %q already has two secrets: once no caller uses the older, run `picket keys retire %s`", name, name)
		}
		e.OldHash, e.Hash = new(e.Hash), sha256.Sum256([]byte(secret))
		return nil
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

// Retire drops the older of a key's two secrets.
func Retire(path, name string) error {
	return editKey(path, name, func(e *entry) error {
		if e.OldHash == nil {
			return fmt.Errorf("key %q has only one secret: `picket keys rotate %s` makes a second", name, name)
		}
		e.OldHash = nil
		return nil
	})
}

// ChangeQuotas lets change edit a key's quotas.
func ChangeQuotas(path, name string, change func(*Quotas)) error {
	return editKey(path, name, func(e *entry) error {
		change(&e.Quotas)
		return nil
	})
}

func editKey(path, name string, change func(*entry) error) error {
	return edit(path, func(entries []entry) ([]entry, error) {
		i := slices.IndexFunc(entries, named(name))
		if i < 0 {
			return nil, fmt.Errorf("%s has no key named %q", path, name)
		}
		return entries, change(&entries[i])
	})
}

func named(name string) func(entry) bool {
	return func(e entry) bool { return e.Name == name }
}

func read(path string) ([]entry, error) {
	text, err := reload.ReadText(path)
	if err != nil {
		return nil, err
	}
	entries, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return entries, nil
}

// edit writes the new file beside the old one and renames it into place. Only
// one process can create that draft, so edits that overlap lose nothing.
func edit(path string, change func([]entry) ([]entry, error)) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	draft, err := createDraft(path + ".lock")
	if err != nil {
		return err
	}
	return durable.Replace(path, draft, func() error { return writeDraft(draft, path, change) })
}

func createDraft(path string) (*os.File, error) {
	for start := time.Now(); time.Since(start) < editPatience; time.Sleep(10 * time.Millisecond) {
		draft, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if !errors.Is(err, fs.ErrExist) {
			return draft, err
		}
	}
	return nil, fmt.Errorf("%s exists: if no other `picket keys` is running, delete it", path)
}

func writeDraft(draft *os.File, path string, change func([]entry) ([]entry, error)) error {
	entries, err := read(path)
	// An empty file may be made first, to set its owner.
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errEmpty) {
		return err
	}
	if entries, err = change(entries); err != nil {
		return err
	}
	if err := checkAll(entries); err != nil {
		return err
	}
	text, err := encode(entries)
	if err != nil {
		return err
	}
	if old, err := os.Stat(path); err == nil {
		if err := copyAccess(draft, old); err != nil {
			return err
		}
	}
	_, err = draft.Write(text)
	return err
}
