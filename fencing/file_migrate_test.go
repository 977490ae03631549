package fencing

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/picketlock/picket/internal/testing/must"
)

// A kill leaves the old file and a temporary one in any state, or the new file.
func TestMigrationResumesAfterAKill(t *testing.T) {
	fences := sampleFences(20)
	old, migrated := format1File(t, fences), format2File(fences)
	for step, files := range map[string][2][]byte{
		"created":    {old, {}},
		"copying":    {old, old[:5000]},
		"copied":     {old, old},
		"converting": {old, append(migrated[:600:600], old[600:]...)},
		"converted":  {old, migrated},
		"renamed":    {migrated, nil},
	} {
		path := filepath.Join(t.TempDir(), "fences.db")
		must.Do(t, os.WriteFile(path, files[0], 0o600))
		if files[1] != nil {
			must.Do(t, os.WriteFile(path+".new", files[1], 0o600))
		}
		for range 2 {
			s := must.Get(openFile(path))
			wantFences(t, s, fences, step)
			must.Do(t, s.close())
		}
		if left := must.Get(os.ReadDir(filepath.Dir(path))); len(left) != 1 {
			t.Errorf("%s: the folder has %v", step, left)
		}
	}
}

func TestOpensWhatAKilledCreatorLeft(t *testing.T) {
	dir := t.TempDir()
	must.Do(t, must.Get(bolt.Open(filepath.Join(dir, "format1"), 0o600, nil)).Close())
	must.Do(t, errors.Join(os.WriteFile(filepath.Join(dir, "format2.lock"), nil, 0o600), os.WriteFile(filepath.Join(dir, "format2.new"), []byte("pick"), 0o600)))
	for _, name := range []string{"format1", "format2"} {
		must.Do(t, must.Get(Open(filepath.Join(dir, name))).Close())
	}
}

func TestMigrationKeepsLinksAndPermissions(t *testing.T) {
	fences, dir := sampleFences(2), t.TempDir()
	target := filepath.Join(dir, "target")
	must.Do(t, errors.Join(os.WriteFile(target, format1File(t, fences), 0o600), os.Chmod(target, 0o660)))
	for link, to := range map[string]string{"link": "target", "dangling": "absent"} {
		must.Do(t, os.Symlink(to, filepath.Join(dir, link)))
		must.Do(t, must.Get(Open(filepath.Join(dir, link))).Close())
		if _, err := parseFileImage(must.Get(os.ReadFile(filepath.Join(dir, to)))); err != nil {
			t.Errorf("the file behind %s: %v", link, err)
		}
	}
	if mode := must.Get(os.Stat(target)).Mode(); mode != 0o660 {
		t.Errorf("the mode is now %v", mode)
	}
}

func TestOnlyOneOfRacingOpensWins(t *testing.T) {
	for name, data := range map[string][]byte{"new": nil, "format 1": format1File(t, sampleFences(2))} {
		path := filepath.Join(t.TempDir(), "fences.db")
		if data != nil {
			must.Do(t, os.WriteFile(path, data, 0o600))
		}
		var racers sync.WaitGroup
		winners := make(chan *Guard, 4)
		for range cap(winners) {
			racers.Go(func() {
				if guard, err := Open(path); err == nil {
					winners <- guard
				} else if !errors.Is(err, errInUse) {
					t.Error(err)
				}
			})
		}
		racers.Wait()
		if len(winners) != 1 {
			t.Fatalf("%s: %d guards opened the file", name, len(winners))
		}
		must.Do(t, (<-winners).Close())
	}
}
