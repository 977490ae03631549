// Package clients compares Picket's Java, Python and TypeScript clients with
// the lock libraries that those languages' users have today.
//
// Each language has one program, in sdk/LANGUAGE/bench, with all its libraries
// in one process. The program finds the servers in variables that are named
// after the systems, such as BENCH_REDLOCK. It answers each line of input with
// one number:
//
//	cycles LIBRARY CALLERS LOCKS MILLISECONDS   acquire-and-release cycles a second
//	threads LOCKS                               threads gained by holding that many of Picket's locks (Java only)
package clients

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/picketlock/picket/bench/internal/compare"
)

// HeldLocks is how many locks are held at once for Result.Threads.
const HeldLocks = 10_000

// Library is a lock library, and the system whose servers it needs.
type Library struct{ Name, System string }

// Language describes the program in sdk/Folder/bench. Its first library is Picket's.
type Language struct {
	Name, Folder string
	Libraries    []Library
	Workloads    []compare.Workload
	build, run   string // shell commands, run in sdk/Folder
}

// Languages lists those of the comparison.
func Languages() []Language {
	own := func(callers int) compare.Workload { return compare.Workload{Callers: callers, Locks: callers} }
	oneLock := compare.Workload{Callers: 64, Locks: 1}
	return []Language{
		{
			Name: "Java", Folder: "java", Workloads: []compare.Workload{own(256), oneLock, own(1)},
			Libraries: []Library{{"Picket", "picket"}, {"Curator", "zookeeper"}, {"Redisson", "redis"}},
			build:     "mvn -q -B -Pbench -pl bench -am compile dependency:build-classpath -Dmdep.outputFile=target/classpath",
			run:       `exec java -cp "bench/target/classes:$(cat bench/target/classpath)" io.github.picketlock.bench.Bench`,
		},
		{
			Name: "Python", Folder: "python", Workloads: []compare.Workload{own(64), own(1)},
			Libraries: []Library{{"Picket", "picket"}, {"aioredlock", "redlock"}, {"pottery", "redlock"}},
			build:     "python3 -m venv .venv && .venv/bin/pip install --quiet -r bench/requirements.txt .",
			run:       "exec .venv/bin/python bench/bench.py",
		},
		{
			Name: "TypeScript", Folder: "js", Workloads: []compare.Workload{own(64), own(1)},
			Libraries: []Library{{"Picket", "picket"}, {"redlock", "redlock"}},
			build:     "npm ci --no-audit --no-fund --prefer-offline && npm run build",
			run:       "exec node bench/bench.mjs",
		},
	}
}

// Result is one language's comparison. A sample's System is its library.
type Result struct {
	Language  string             `json:"language"`
	Plan      compare.Plan       `json:"plan"`
	Libraries []string           `json:"libraries"`
	Workloads []compare.Workload `json:"workloads"`
	Samples   []compare.Sample   `json:"samples"`
	// Threads is how many the process gained by holding HeldLocks locks.
	Threads int `json:"threads,omitzero"`
}

func (l Language) command(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir = filepath.Join("..", "sdk", l.Folder)
	return cmd
}

// Build compiles the program in the checkout.
func (l Language) Build(ctx context.Context) error {
	if out, err := l.command(ctx, l.build).CombinedOutput(); err != nil {
		return fmt.Errorf("build the %s benchmark: %w\n%s", l.Name, err, out)
	}
	return nil
}

// Run measures the libraries in turn, and starts each round with another. env
// names the servers.
func (l Language) Run(ctx context.Context, env []string, plan compare.Plan) (Result, error) {
	result := Result{Language: l.Name, Plan: plan, Workloads: l.Workloads}
	for _, library := range l.Libraries {
		result.Libraries = append(result.Libraries, library.Name)
	}
	p, err := l.start(ctx, env)
	if err != nil {
		return result, err
	}
	defer p.stop()
	cycles := func(library string, w compare.Workload, d time.Duration) float64 {
		return p.ask("cycles %s %d %d %d", library, w.Callers, w.Locks, d.Milliseconds())
	}
	if l.Name == "Java" {
		result.Threads = int(p.ask("threads %d", HeldLocks))
		for _, library := range result.Libraries { // for the compilers, in the client and in ZooKeeper
			for _, w := range l.Workloads {
				cycles(library, w, plan.Prime/time.Duration(len(l.Libraries)*len(l.Workloads)))
			}
		}
	}
	for round := 0; round < plan.Rounds && p.err == nil; round++ {
		for _, w := range l.Workloads {
			for i := range result.Libraries {
				library := result.Libraries[(i+round)%len(result.Libraries)]
				cycles(library, w, plan.Warmup)
				rate := cycles(library, w, plan.Duration)
				log.Printf("round %d of %d  %-10s  %-22s  %-10s  %6.0f cycles/s", round+1, plan.Rounds, l.Name, w, library, rate)
				result.Samples = append(result.Samples, compare.Sample{System: library, Workload: w, Rate: rate})
			}
		}
	}
	return result, p.err
}

// program is a running benchmark program. After its first failure it is asked nothing more.
type program struct {
	cmd *exec.Cmd
	in  io.Writer
	out *bufio.Reader
	err error
}

func (l Language) start(ctx context.Context, env []string) (*program, error) {
	cmd := l.command(ctx, l.run)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &program{cmd: cmd, in: in, out: bufio.NewReader(out)}, cmd.Start()
}

func (p *program) ask(format string, args ...any) (answer float64) {
	if p.err != nil {
		return 0
	}
	question := fmt.Sprintf(format, args...)
	fmt.Fprintln(p.in, question) // a program that has gone also gives no answer
	if _, err := fmt.Fscanln(p.out, &answer); err != nil {
		p.err = fmt.Errorf("no answer to %q: %w", question, err)
	}
	return answer
}

func (p *program) stop() {
	_ = p.cmd.Process.Kill() // it may have exited already
	_ = p.cmd.Wait()         // it was killed
}
