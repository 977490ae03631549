package snapstore

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/disk"
)

const (
	metaFile         = "meta.json"
	stateFile        = "state.bin"
	unfinishedSuffix = ".tmp"

	// indexSize bytes at the start of state.bin hold the snapshot's index.
	indexSize  = 8
	bufferSize = 256 << 10
)

var ecma = crc64.MakeTable(crc64.ECMA)

// name is the name of a snapshot's folder, which is also its id.
type name struct {
	term, index uint64
	time        int64 // Unix milliseconds
}

func (n name) String() string { return fmt.Sprintf("%d-%d-%d", n.term, n.index, n.time) }

func parseName(text string) (n name, ok bool) {
	_, err := fmt.Sscanf(text, "%d-%d-%d", &n.term, &n.index, &n.time)
	return n, err == nil && n.index > 0 && n.String() == text
}

func (n name) after(other name) bool {
	return cmp.Or(cmp.Compare(n.term, other.term), cmp.Compare(n.index, other.index), cmp.Compare(n.time, other.time)) > 0
}

// metadata is the content of meta.json.
type metadata struct {
	hraft.SnapshotMeta
	CRC []byte // of state.bin
}

// newMetadata has the library fill in the metadata, since only it can encode
// Peers, its deprecated second list of the voters' addresses.
func newMetadata(n name, version hraft.SnapshotVersion, members hraft.Configuration, membersIndex uint64) (*metadata, error) {
	scratch := hraft.NewInmemSnapshotStore()
	if _, err := scratch.Create(version, n.index, n.term, members, membersIndex, new(hraft.InmemTransport)); err != nil {
		return nil, err
	}
	list, err := scratch.List()
	if err != nil {
		return nil, err
	}
	list[0].ID = n.String()
	return &metadata{SnapshotMeta: *list[0]}, nil
}

// crossCheck compares all that the metadata says twice. In format 1, which has
// no checksum on it, that is the only check.
func (m *metadata) crossCheck(n name) error {
	want, err := newMetadata(n, m.Version, m.Configuration, m.ConfigurationIndex)
	switch {
	case err != nil:
		return err
	case m.ID != want.ID || m.Index != want.Index || m.Term != want.Term:
		return fmt.Errorf("it describes snapshot %s at index %d of term %d, unlike its folder's name", m.ID, m.Index, m.Term)
	case m.ConfigurationIndex == 0 || m.ConfigurationIndex > m.Index || !bytes.Equal(m.Peers, want.Peers) ||
		slices.ContainsFunc(m.Configuration.Servers, func(s hraft.Server) bool {
			return s.Suffrage > hraft.Nonvoter || !strings.HasPrefix(string(s.Address), string(s.ID)+"@")
		}):
		return errors.New("its list of members is inconsistent")
	}
	return nil
}

func (s *Store) readMetadata(n name) (*metadata, error) {
	path := filepath.Join(s.dir, n.String(), metaFile)
	text, err := disk.ReadFile(s.fs, path)
	if err != nil {
		return nil, disk.MustExist(path, err)
	}
	meta := new(metadata)
	if err = disk.CheckSeal(text); err == nil || (!s.sealed && errors.Is(err, disk.ErrUnsealed)) {
		err = json.Unmarshal(text, meta)
	}
	if err == nil {
		err = meta.crossCheck(n)
	}
	if err != nil {
		return nil, disk.Damaged("%s: %w", path, err)
	}
	state, err := s.openState(meta)
	if err != nil {
		return nil, err
	}
	return meta, state.file.Close()
}

func (s *Store) writeMetadata(folder string, meta *metadata) error {
	text, err := json.Marshal(meta)
	if err != nil {
		return err
	}
	if s.sealed {
		text = disk.Seal(text)
	}
	return disk.ReplaceFile(s.fs, filepath.Join(folder, metaFile), append(text, '\n'))
}

// state is an open state.bin.
type state struct {
	path string
	file disk.File
	size int64
}

// openState opens state.bin, and compares its size and index with the metadata.
func (s *Store) openState(meta *metadata) (*state, error) {
	path := filepath.Join(s.dir, meta.ID, stateFile)
	file, err := s.fs.Open(path, os.O_RDONLY)
	if err != nil {
		return nil, disk.MustExist(path, err)
	}
	size, err := file.Size()
	if err == nil && size != meta.Size {
		err = fmt.Errorf("it has %d bytes, but %s says %d", size, metaFile, meta.Size)
	}
	if err == nil {
		err = checkIndex(file, meta.Index)
	}
	if err != nil {
		file.Close()
		return nil, disk.Damaged("%s: %w", path, err)
	}
	return &state{path, file, size}, nil
}

func checkIndex(file disk.File, want uint64) error {
	var head [indexSize]byte
	if _, err := file.ReadAt(head[:], 0); err != nil {
		return err
	}
	if index := binary.LittleEndian.Uint64(head[:]); index != want {
		return fmt.Errorf("it holds the state at index %d, but %s says %d", index, metaFile, want)
	}
	return nil
}

func (s *state) verify(want []byte) error {
	sum := crc64.New(ecma)
	if _, err := io.CopyBuffer(sum, io.NewSectionReader(s.file, 0, s.size), make([]byte, bufferSize)); err != nil {
		return disk.Damaged("%s: %w", s.path, err)
	}
	if !bytes.Equal(sum.Sum(nil), want) {
		return disk.Damaged("%s: %w the one in %s", s.path, disk.ErrChecksum, metaFile)
	}
	return nil
}

func (s *state) reader() io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{bufio.NewReader(io.NewSectionReader(s.file, 0, s.size)), s.file}
}
