package keys

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/picketlock/picket/api"
)

const (
	// formatVersion adds quotas and old secrets to version 1.
	formatVersion = 2
	maxQuota      = 1_000_000_000
	maxNameBytes  = 64
)

var errEmpty = errors.New("it is empty: make a key with `picket keys add`")

type document struct {
	Version int     `json:"version"`
	Keys    []entry `json:"keys"`
}

type entry struct {
	Key
	Hash hash `json:"sha256"`
	// OldHash is that of the secret before the last rotation, until it is retired.
	OldHash *hash `json:"old_sha256,omitzero"`
}

func (e *entry) hashes() []hash {
	if e.OldHash != nil {
		return []hash{e.Hash, *e.OldHash}
	}
	return []hash{e.Hash}
}

// hash is a secret's SHA-256. Secrets are random and long, so a salt or a slow
// hash would add nothing.
type hash [sha256.Size]byte

func (h hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

func (h *hash) UnmarshalText(text []byte) error {
	sum, err := hex.AppendDecode(nil, text)
	if err != nil || len(sum) != len(h) {
		return errors.New("sha256 must be 64 hexadecimal digits")
	}
	*h = hash(sum)
	return nil
}

// encode writes version 1 if that can hold the keys, so that older nodes can read it.
func encode(entries []entry) ([]byte, error) {
	version := 1
	if slices.ContainsFunc(entries, func(e entry) bool { return e.Quotas != Quotas{} || e.OldHash != nil }) {
		version = formatVersion
	}
	text, err := json.Marshal(document{Version: version, Keys: entries}, jsontext.WithIndent("  "))
	return append(text, '\n'), err
}

func parse(text []byte) ([]entry, error) {
	// The version is read alone first, since a later format has fields that this one refuses.
	var head struct {
		Version int `json:"version"`
	}
	switch err := json.Unmarshal(text, &head); {
	case len(text) == 0:
		return nil, errEmpty
	case err != nil:
		return nil, fmt.Errorf("not a keys file as `picket keys add` writes it: %w", err)
	case head.Version > formatVersion:
		return nil, fmt.Errorf("its format %d is newer than this release's %d: upgrade picket", head.Version, formatVersion)
	case head.Version < 1:
		return nil, fmt.Errorf(`it needs "version": 1 or %d`, formatVersion)
	}
	// Were unknown fields ignored, "prefix" for "prefixes" would open every lock.
	var doc document
	if err := json.Unmarshal(text, &doc, json.RejectUnknownMembers(true), json.WithUnmarshalers(json.UnmarshalFunc(readPrefixes))); err != nil {
		if errors.Is(err, json.ErrUnknownName) {
			err = fmt.Errorf("%w: check its spelling, or upgrade picket", err)
		}
		return nil, err
	}
	return doc.Keys, checkAll(doc.Keys)
}

// readPrefixes reads null, which a template writes for a value that it lacks,
// as an empty list. Check refuses that, whereas no list would open every lock.
func readPrefixes(text []byte, prefixes *[]string) error {
	err := json.Unmarshal(text, prefixes)
	if *prefixes == nil {
		*prefixes = []string{}
	}
	return err
}

func checkAll(entries []entry) error {
	names, hashes := map[string]bool{}, map[hash]bool{}
	for _, e := range entries {
		switch err := e.check(); {
		case err != nil:
			return fmt.Errorf("key %q: %w", e.Name, err)
		case names[e.Name]:
			return fmt.Errorf("two keys are named %q", e.Name)
		}
		names[e.Name] = true
		for _, h := range e.hashes() {
			if hashes[h] {
				return fmt.Errorf("key %q has the same secret as another", e.Name)
			}
			hashes[h] = true
		}
	}
	return nil
}

func (e *entry) check() error {
	if slices.Contains(e.hashes(), hash{}) || slices.Contains(e.hashes(), sha256.Sum256(nil)) {
		return errors.New("it needs the sha256 of a secret that is not empty")
	}
	return e.Check()
}

// Check returns an error unless the key's name, role, prefixes and quotas can be stored.
func (k *Key) Check() error {
	switch {
	case k.Name == "" || len(k.Name) > maxNameBytes || strings.ContainsFunc(k.Name, notInName):
		return fmt.Errorf("a name is 1 to %d bytes of letters, digits and . _ - @", maxNameBytes)
	case k.Role < Read || k.Role > Admin:
		return errors.New("it needs a role: read, lock or admin")
	case k.Prefixes != nil && len(k.Prefixes) == 0 || slices.Contains(k.Prefixes, ""):
		return errors.New("an empty prefix, or list of them, could mean every lock or none: for every lock, leave prefixes out")
	}
	for _, prefix := range k.Prefixes {
		call := api.Call{Lock: &api.LockRequest{Name: prefix}}
		if err := call.Check(); err != nil {
			return fmt.Errorf("prefix %q follows the rules for a lock, whose %s", prefix, err.Message)
		}
	}
	return k.Quotas.Check()
}

// Check returns an error unless each quota is in range.
func (q Quotas) Check() error {
	for _, quota := range []float64{float64(q.MaxClaims), float64(q.MaxWaits), q.Rate} {
		if inRange := quota >= 0 && quota <= maxQuota; !inRange { // NaN is not
			return fmt.Errorf("a quota is a number up to %d, or 0 for none, not %v", maxQuota, quota)
		}
	}
	return nil
}

func notInName(r rune) bool {
	return !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) && !strings.ContainsRune("._-@", r)
}
