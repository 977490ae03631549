package durable

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func wantOnly(t *testing.T, path, text string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != text {
		t.Errorf("the file holds %q (%v), want %q", got, err, text)
	}
	if entries, err := os.ReadDir(filepath.Dir(path)); err != nil || len(entries) != 1 {
		t.Errorf("the folder holds %v (%v), want the one file", entries, err)
	}
}

func TestWriteFileReplacesTheWholeFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, text := range []string{"a long first version", "short"} {
		if err := WriteFile(path, []byte(text)); err != nil {
			t.Fatal(err)
		}
		wantOnly(t, path, text)
	}
}

func TestFailedWriteLeavesTheOldFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := WriteFile(path, []byte("old")); err != nil {
		t.Fatal(err)
	}
	temp, err := os.Create(path + ".temp")
	if err != nil {
		t.Fatal(err)
	}
	full := errors.New("disk full")
	if err := Replace(path, temp, func() error { return full }); !errors.Is(err, full) {
		t.Errorf("got %v, want the write's error", err)
	}
	wantOnly(t, path, "old")
}
