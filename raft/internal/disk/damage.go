package disk

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
)

var (
	// ErrDamaged matches every error from Damaged.
	ErrDamaged = errors.New("the data is damaged")
	// ErrChecksum is the cause of most damage.
	ErrChecksum = errors.New("its checksum does not match")
	// ErrUnsealed is what CheckSeal says of JSON that has no checksum.
	ErrUnsealed = errors.New("its checksum is missing")

	// Castagnoli is the table for CRC-32C.
	Castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Damaged reports a fault in stored data, with the remedy. The cause must name
// the file. Nothing is skipped or guessed, since a node that lacks a part of
// its log could help to grant a lock twice.
func Damaged(format string, args ...any) error {
	return damageError{fmt.Errorf(format, args...)}
}

type damageError struct{ cause error }

func (e damageError) Error() string {
	return fmt.Sprintf("%v (%v): empty the folder, and the node rejoins its cluster as new", ErrDamaged, e.cause)
}

// Unwrap returns the cause, without the remedy.
func (e damageError) Unwrap() error      { return e.cause }
func (damageError) Is(target error) bool { return target == ErrDamaged }

// MustExist turns the error for a missing file into damage, and returns any
// other error as it is.
func MustExist(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return Damaged("%s is missing", path)
	}
	return err
}

const sealKey = `,"checksum":`

func sealOf(members []byte) []byte {
	return fmt.Appendf(nil, `%s"%08x"}`, sealKey, crc32.Checksum(members, Castagnoli))
}

// Seal adds a last member, "checksum", to a compact JSON object. It is the
// CRC-32C of all the text before its comma.
func Seal(object []byte) []byte {
	members := object[:len(object)-1]
	return append(bytes.Clone(members), sealOf(members)...)
}

// CheckSeal checks the result of Seal, which may since have been indented.
func CheckSeal(text []byte) error {
	var object bytes.Buffer
	if err := json.Compact(&object, text); err != nil {
		return err
	}
	at := bytes.LastIndex(object.Bytes(), []byte(sealKey))
	if at < 0 {
		return ErrUnsealed
	}
	if !bytes.Equal(object.Bytes()[at:], sealOf(object.Bytes()[:at])) {
		return ErrChecksum
	}
	return nil
}
