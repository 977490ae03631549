// Package reload keeps a value in step with the files that it is parsed from.
//
// It looks at the files when the value is asked for, so it needs no goroutine.
// It compares their contents, since neither a timestamp nor a file watch
// survives every way in which editors and orchestrators replace a file.
package reload

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Interval is the longest for which Get may miss a change.
const Interval = 500 * time.Millisecond

// File is a file to follow, and the flag that named it.
type File struct {
	Flag, Path string
}

// Value is the last good result of parsing some files. It is safe for
// concurrent use.
type Value[T any] struct {
	files   []File
	parse   func(contents [][]byte) (T, error)
	log     *slog.Logger
	current atomic.Pointer[checked[T]]

	mu       sync.Mutex // held while the files are read
	contents [][]byte   // what current was parsed from
	failure  string     // the error last logged, or empty while the files are good
}

type checked[T any] struct {
	value T
	at    time.Time
}

// Open reads and parses the files, which must be good now. parse gets their
// contents in order.
func Open[T any](log *slog.Logger, parse func(contents [][]byte) (T, error), files ...File) (*Value[T], error) {
	v := &Value[T]{files: files, parse: parse, log: log.With("file", files[0].Path)}
	first := &checked[T]{at: time.Now()}
	if _, err := v.refresh(&first.value); err != nil {
		return nil, err
	}
	v.current.Store(first)
	return v, nil
}

// Get returns the value. If the files have turned bad, it logs that once and
// goes on returning the last good value.
func (v *Value[T]) Get() T {
	if c := v.current.Load(); time.Since(c.at) < Interval {
		return c.value
	}
	// Other callers block while one reads the files. If they got the old value, a
	// burst of requests after an idle hour could use a key removed long before.
	v.mu.Lock()
	defer v.mu.Unlock()
	if c := v.current.Load(); time.Since(c.at) < Interval {
		return c.value
	}
	return v.reloadLocked()
}

// Reload reads the files now.
func (v *Value[T]) Reload() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.reloadLocked()
}

// Last returns the value without looking at the files. It suits a value that
// should change only at a Reload.
func (v *Value[T]) Last() T { return v.current.Load().value }

func (v *Value[T]) reloadLocked() T {
	next := &checked[T]{value: v.Last(), at: time.Now()}
	v.report(v.refresh(&next.value))
	v.current.Store(next)
	return next.value
}

func (v *Value[T]) refresh(value *T) (changed bool, err error) {
	contents := make([][]byte, len(v.files))
	for i, f := range v.files {
		if contents[i], err = ReadText(f.Path); err != nil {
			return false, fmt.Errorf("%s: %w", f.Flag, err)
		}
	}
	if slices.EqualFunc(contents, v.contents, bytes.Equal) {
		return false, nil
	}
	parsed, err := v.parse(contents)
	if err != nil {
		return false, err
	}
	*value, v.contents = parsed, contents
	return true, nil
}

func (v *Value[T]) report(changed bool, err error) {
	switch {
	case err != nil && err.Error() != v.failure:
		v.failure = err.Error()
		v.log.Error("cannot reload; the last good contents stay in use", "error", err)
	case err == nil && (changed || v.failure != ""):
		v.failure = ""
		v.log.Info("reloaded")
	}
}

// ReadText reads a file as UTF-8, honouring the byte-order mark that Windows
// programs write.
func ReadText(path string) ([]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return text, err
}
