package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/picketlock/picket/bench/internal/compare"
	"github.com/picketlock/picket/bench/internal/scale"
	"github.com/picketlock/picket/bench/internal/system"
)

const usage = `Usage: go run . [flags] [STEP...]

With no step, all of them run, in about half an hour.

  compare    the same workloads on each system
  delay      the same again, with 1 ms between the nodes
  failover   the first grant after the leader is killed, or paused
  clients    the Java, Python and TypeScript clients against other libraries
  locks      a million held locks, and a restart
  sessions   100,000 sessions that renew
  waiters    10,000 waiters on one lock
  overload   twice the load that the cluster can take
  floods     one key's renewals while another key floods the cluster
  soak       ten minutes at full load
  report     measure nothing; write the tables and the chart again

Flags:
`

var (
	allSteps   = []string{"compare", "delay", "failover", "clients", "locks", "sessions", "waiters", "overload", "floods", "soak"}
	allSystems = []string{
		"picket", "picket-idle", "picket-redis", "picket-http", "picket-five",
		"etcd", "zookeeper", "redlock", "redis", "redis-durable", "mariadb",
	}
	// linkedSystems are those that the step delay runs. A single server has no link to delay.
	linkedSystems = []string{"picket", "picket-redis", "etcd", "zookeeper", "redlock", "redis-durable"}
)

type options struct {
	steps, systems           []string
	languages                []string
	reuseClients             bool
	out, page, dir           string
	picket, baseline         string
	compare                  compare.Plan
	scale                    scale.Plan
	delay                    time.Duration
	delayRounds, redisPool   int
	trials                   int
	locks, sessions, waiters int
	overload, flood, soak    time.Duration
}

func parse(args []string) (o options, err error) {
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Usage = func() { fmt.Fprint(os.Stderr, usage, flags.FlagUsages()) }
	flags.StringVar(&o.out, "out", "out", "the `folder` for the results, report.md and chart.svg")
	flags.StringVar(&o.page, "page", "", "put the tables into this Markdown `file`, instead of report.md")
	flags.StringVar(&o.dir, "dir", "/var/tmp", "a `folder` on the disk that the servers should use")
	flags.StringVar(&o.picket, "picket", "", "the picket `program` (default: built from this checkout)")
	flags.StringVar(&o.baseline, "baseline", "", "another picket `program`, such as the last release, to run beside it in compare and locks")
	flags.StringSliceVar(&o.systems, "systems", allSystems, "the systems to compare")
	flags.StringSliceVar(&o.languages, "languages", allLanguages(), "the clients to compare")
	flags.BoolVar(&o.reuseClients, "reuse-clients", false, "run the clients' programs as an earlier run built them, even if their source has changed")
	flags.IntVar(&o.compare.Rounds, "rounds", 5, "runs of each workload on each system")
	flags.DurationVar(&o.compare.Duration, "duration", 1500*time.Millisecond, "the measured time of each run")
	flags.DurationVar(&o.compare.Warmup, "warmup", 300*time.Millisecond, "the time before each run")
	flags.DurationVar(&o.compare.Prime, "prime", time.Minute, "how long ZooKeeper works before the first round")
	flags.IntVar(&o.redisPool, "redis-pool", system.DefaultRedisPool(), "redsync's connections to each server, in every system that it drives; the default is go-redis's")
	flags.DurationVar(&o.delay, "delay", time.Millisecond, "what the step delay adds between two nodes, in each direction")
	flags.IntVar(&o.delayRounds, "delay-rounds", 3, "--rounds for the step delay")
	flags.IntVar(&o.trials, "trials", 9, "failovers of each kind; ZooKeeper gets a third as many")
	flags.IntVar(&o.locks, "locks", 1_000_000, "held locks")
	flags.IntVar(&o.sessions, "sessions", 100_000, "sessions")
	flags.DurationVar(&o.scale.SessionTTL, "session-ttl", time.Minute, "the sessions' TTL")
	flags.IntVar(&o.waiters, "waiters", 10_000, "waiters")
	flags.DurationVar(&o.scale.SnapshotWait, "snapshot-wait", time.Minute, "how long to load a full cluster in wait for its snapshots")
	flags.DurationVar(&o.overload, "overload", 20*time.Second, "the length of the overload")
	flags.DurationVar(&o.flood, "flood", 6*time.Second, "the measured time of each flood")
	flags.DurationVar(&o.soak, "soak", 10*time.Minute, "the length of the soak")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.scale.Probe = o.compare.Duration

	if o.steps = flags.Args(); len(o.steps) == 0 {
		o.steps = allSteps
	}
	o.steps = slices.DeleteFunc(slices.Clone(o.steps), func(step string) bool { return step == "report" })
	for _, path := range []*string{&o.dir, &o.picket, &o.baseline} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return o, errors.Join(err, o.check())
}

func (o options) check() error {
	if err := errors.Join(checkNames("step", o.steps, allSteps), checkNames("system", o.systems, allSystems), checkNames("language", o.languages, allLanguages())); err != nil {
		return err
	}
	switch {
	case min(o.compare.Rounds, o.delayRounds, o.redisPool, o.trials, len(o.systems)) < 1:
		return errors.New("--rounds, --delay-rounds, --redis-pool, --trials and --systems each need at least one")
	case slices.Contains(o.steps, "delay") && len(o.delayedSystems()) == 0:
		return fmt.Errorf("the step delay needs one of these in --systems: %s", strings.Join(linkedSystems, ", "))
	case min(o.locks, o.sessions, o.waiters) < 10:
		return errors.New("--locks, --sessions and --waiters must be at least 10, since a tenth is measured too")
	case min(o.compare.Duration, o.compare.Warmup, o.compare.Prime, o.delay, o.scale.SessionTTL, o.overload, o.flood, o.soak) <= 0:
		return errors.New("every time must be above zero")
	}
	return nil
}

func (o options) delayedSystems() []string {
	return slices.DeleteFunc(slices.Clone(o.systems), func(name string) bool { return !slices.Contains(linkedSystems, name) })
}

func checkNames(kind string, names, known []string) error {
	for i, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown %s %q: choose from %s", kind, name, strings.Join(known, ", "))
		}
		if slices.Index(names, name) != i {
			return fmt.Errorf("the %s %s is named twice", kind, name)
		}
	}
	return nil
}
