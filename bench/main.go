// Command bench compares Picket with other lock services, and takes it to its
// stated sizes. It starts every server itself, on loopback, and needs Linux.
// docs/performance.md gives the method and the published results.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/picketlock/picket/bench/internal/report"
	"github.com/picketlock/picket/bench/internal/system"
)

func main() {
	system.ServeChild()
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run goes on after a step fails, so that one failure does not cost the others.
func run(ctx context.Context, args []string) error {
	o, err := parse(args)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	var failed error
	if len(o.steps) > 0 {
		failed = measure(ctx, o)
	}
	return errors.Join(failed, write(o))
}

func measure(ctx context.Context, o options) (failed error) {
	machine, err := report.Inspect(o.dir)
	if err != nil {
		return fmt.Errorf("--dir: %w", err)
	}
	log.Print(machine)
	if o.picket == "" {
		o.picket = filepath.Join(o.dir, fmt.Sprint("picket-bench-program-", os.Getpid()))
		defer os.Remove(o.picket)
		if err := buildPicket(ctx, o.picket); err != nil {
			return err
		}
	}
	for _, step := range o.steps {
		lab, err := system.NewLab(o.dir, o.picket)
		if err != nil {
			return err
		}
		lab.RedisPool = o.redisPool
		began := time.Now()
		err = errors.Join(runner{o, machine, lab}.run(ctx, step), lab.Close())
		if ctx.Err() != nil {
			return errors.New("interrupted; the finished steps are saved")
		}
		log.Printf("%s took %v", step, time.Since(began).Round(time.Second))
		if err != nil {
			log.Printf("%s failed: %v", step, err)
			failed = errors.Join(failed, fmt.Errorf("%s: %w", step, err))
		}
	}
	return failed
}

// buildPicket builds in the root module, so that the peers' dependencies
// cannot change the program.
func buildPicket(ctx context.Context, path string) error {
	build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", path, "./cmd/picket")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build picket (run in the folder bench, or pass --picket): %w\n%s", err, out)
	}
	return nil
}

// write reports on all the results in the folder, from this run or earlier ones.
func write(o options) error {
	results, err := report.Load(o.out)
	if err != nil {
		return err
	}
	if results == (report.Results{}) {
		return fmt.Errorf("%s holds no results", o.out)
	}
	path, text := filepath.Join(o.out, "report.md"), results.Markdown()
	if o.page != "" {
		page, err := os.ReadFile(o.page)
		if err != nil {
			return fmt.Errorf("--page: %w", err)
		}
		if text, err = results.Fill(string(page)); err != nil {
			return fmt.Errorf("--page: %w", err)
		}
		path = o.page
	}
	if chart := results.Chart(); chart != "" {
		if err := os.WriteFile(filepath.Join(o.out, "chart.svg"), []byte(chart), 0o644); err != nil {
			return err
		}
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		return err
	}
	log.Printf("wrote %s", path)
	return nil
}
