// Package report stores each step's measurements as JSON, and turns them into
// Markdown tables and an SVG chart.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/picketlock/picket/bench/internal/clients"
	"github.com/picketlock/picket/bench/internal/compare"
	"github.com/picketlock/picket/bench/internal/flood"
	"github.com/picketlock/picket/bench/internal/scale"
)

// format is the version of the JSON files.
const format = 1

// Saved is one step's file.
type Saved[T any] struct {
	Format  int     `json:"format"`
	Machine Machine `json:"machine"`
	Result  T       `json:"result"`
}

// Results holds the steps that have been run. The others are nil.
type Results struct {
	Compare                  *Saved[compare.Result]
	Delay                    *Saved[compare.Delayed]
	Failover                 *Saved[[]compare.Failover]
	Clients                  *Saved[[]clients.Result]
	Locks, Sessions, Waiters *Saved[[]scale.Size]
	Overload                 *Saved[scale.Overload]
	Floods                   *Saved[[]flood.Result]
	Soak                     *Saved[scale.Soak]
}

// Save writes a step's result into dir. It replaces the earlier one whole, and no
// ratio is taken across two files, so a ratio never mixes two runs.
func Save[T any](dir, step string, machine Machine, result T) error {
	data, err := json.MarshalIndent(Saved[T]{format, machine, result}, "", "\t")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, step+".json"), append(data, '\n'), 0o644)
}

// Load reads whichever steps were saved in dir.
func Load(dir string) (r Results, err error) {
	err = errors.Join(
		read(dir, "compare", &r.Compare), read(dir, "delay", &r.Delay), read(dir, "failover", &r.Failover), read(dir, "clients", &r.Clients),
		read(dir, "locks", &r.Locks), read(dir, "sessions", &r.Sessions), read(dir, "waiters", &r.Waiters),
		read(dir, "overload", &r.Overload), read(dir, "floods", &r.Floods), read(dir, "soak", &r.Soak))
	return r, err
}

func read[T any](dir, step string, into **Saved[T]) error {
	path := filepath.Join(dir, step+".json")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	saved := new(Saved[T])
	if err := json.Unmarshal(data, saved); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if saved.Format != format {
		return fmt.Errorf("%s has format %d, not %d: run the step again", path, saved.Format, format)
	}
	*into = saved
	return nil
}
