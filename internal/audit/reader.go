package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/picketlock/picket/internal/history"
)

const (
	// rotatedTime is how lumberjack puts the time of rotation in a file's name.
	rotatedTime = "2006-01-02T15-04-05.000"
	// maxLine is well above the largest event.
	maxLine = 1 << 20
)

// rotatedFiles lists the files that were rotated out of path, oldest first.
func rotatedFiles(path string) ([]string, error) {
	dir, name := filepath.Split(path)
	ext := filepath.Ext(name)
	entries, err := os.ReadDir(cmp.Or(dir, "."))
	var files []string
	for _, entry := range entries {
		stamp, ours := strings.CutPrefix(strings.TrimSuffix(entry.Name(), ".gz"), strings.TrimSuffix(name, ext)+"-")
		stamp, sameExt := strings.CutSuffix(stamp, ext)
		if _, err := time.Parse(rotatedTime, stamp); ours && sameExt && err == nil {
			files = append(files, dir+entry.Name())
		}
	}
	return files, err
}

// resolve follows a symbolic link, which rotation would otherwise replace.
func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// Read yields the events of an audit log and of the files rotated out of it,
// oldest first, with an entry for each gap. It finds gaps from the revisions, so
// a deleted file or a damaged line shows as one too. An error is the last yield.
func Read(path string) iter.Seq2[history.Entry, error] {
	return func(yield func(history.Entry, error) bool) {
		r := reader{yield: func(entry history.Entry) bool { return yield(entry, nil) }}
		if err := r.readAll(path); err != nil && !errors.Is(err, errStopped) {
			yield(history.Entry{}, err)
		}
	}
}

var errStopped = errors.New("the caller has stopped reading")

type reader struct {
	yield func(history.Entry) bool
	last  eventLine
	// cause is that of a gap line since the last event. damaged says that a line
	// since then could not be read.
	cause   string
	damaged bool
}

func (r *reader) readAll(path string) error {
	// The file is opened before the others are listed. If it is rotated meanwhile,
	// it is read twice, and addEvent drops the repeats.
	current, openErr := os.Open(path)
	if openErr == nil {
		defer current.Close()
	}
	rotated, err := rotatedFiles(resolve(path))
	if openErr != nil && (len(rotated) == 0 || !errors.Is(openErr, fs.ErrNotExist)) {
		return openErr
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range rotated {
		if err := r.readRotated(name); err != nil {
			return err
		}
	}
	if openErr == nil {
		if err := r.readFile(current); err != nil {
			return err
		}
	}
	if r.last.Revision == 0 {
		return fmt.Errorf("%s has no events: it is empty, or is not an audit log", path)
	}
	return nil
}

func (r *reader) readRotated(name string) error {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) { // the node has just deleted it
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	return r.readFile(file)
}

func (r *reader) readFile(file *os.File) (err error) {
	var text io.Reader = file
	if strings.HasSuffix(file.Name(), ".gz") {
		if text, err = gzip.NewReader(file); err != nil {
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
	}
	for lines := bufio.NewReaderSize(text, maxLine); ; {
		text, err := lines.ReadSlice('\n')
		if !r.addLine(text) {
			return errStopped
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
	}
}

func (r *reader) addLine(text []byte) bool {
	switch line, ok := parseLine(text); {
	case !ok:
		r.damaged = r.damaged || len(bytes.TrimSpace(text)) > 0
	case line.Type == gapType:
		r.cause = line.Cause
	default:
		return r.addEvent(line.eventLine)
	}
	return true
}

func (r *reader) addEvent(e eventLine) bool {
	cause, damaged, sameCluster := r.cause, r.damaged, e.Cluster == r.last.Cluster || r.last.Revision == 0
	r.cause, r.damaged = "", false
	if sameCluster && e.Revision <= r.last.Revision && !e.Time.After(r.last.Time) {
		return true // a repeat, from a write that was tried again
	}
	if cause != "" || !sameCluster || e.Revision != r.last.Revision+1 {
		if cause == "" && damaged {
			cause = "a line is damaged"
		}
		if !r.yield(history.Entry{Gap: &history.Gap{From: r.last.Time, To: e.Time, Revision: e.Revision, Cause: cause}}) {
			return false
		}
	}
	r.last = e
	return r.yield(history.Entry{Event: e.Event})
}
