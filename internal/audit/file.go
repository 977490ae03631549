package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gopkg.in/natefinch/lumberjack.v2"
)

// File describes an audit log.
type File struct {
	Path string
	// The file is rotated at MaxMiB, and Backups rotated files are kept. Zero
	// Backups keeps them all.
	MaxMiB, Backups int
}

// open checks that the file can be written, and finds the last event in it. torn
// says that its last line is incomplete.
func (f File) open() (out io.WriteCloser, last eventLine, torn bool, err error) {
	path := resolve(f.Path)
	// lumberjack would rename whatever is at the path, even a folder or a device.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, last, false, fmt.Errorf("%s is not a regular file, so it cannot be rotated", f.Path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, last, false, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, last, false, err
	}
	file.Close()
	tail, err := readTail(path)
	if err != nil {
		return nil, last, false, err
	}
	torn = len(tail) > 0 && !bytes.HasSuffix(tail, []byte("\n"))
	last, found := lastEvent(tail)
	if !found {
		if !beginsLikeLog(tail) {
			return nil, last, false, fmt.Errorf("%s has other contents than an audit log: name another file", f.Path)
		}
		if last, err = lastRotatedEvent(path); err != nil {
			return nil, last, false, err
		}
	}
	return &lumberjack.Logger{Filename: path, MaxSize: f.MaxMiB, MaxBackups: f.Backups}, last, torn, nil
}

// beginsLikeLog reports whether text with no event in it could be what a crash
// left of a new file. A power cut can leave zeros.
func beginsLikeLog(text []byte) bool {
	text = bytes.Trim(text, "\x00\n")
	for _, start := range []string{`{"revision":`, `{"type":"gap"`} {
		if n := min(len(text), len(start)); string(text[:n]) == start[:n] {
			return true
		}
	}
	return false
}

func lastRotatedEvent(path string) (last eventLine, err error) {
	rotated, err := rotatedFiles(path)
	if err != nil || len(rotated) == 0 {
		return last, err
	}
	tail, err := readTail(rotated[len(rotated)-1])
	if errors.Is(err, fs.ErrNotExist) {
		return last, nil
	}
	last, _ = lastEvent(tail)
	return last, err
}

func readTail(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	const tailBytes = 4 * maxLine
	return io.ReadAll(io.NewSectionReader(file, max(info.Size()-tailBytes, 0), tailBytes))
}

func lastEvent(tail []byte) (eventLine, bool) {
	for _, text := range slices.Backward(bytes.Split(tail, []byte("\n"))) {
		if line, ok := parseLine(text); ok && line.Type != gapType {
			return line.eventLine, true
		}
	}
	return eventLine{}, false
}
