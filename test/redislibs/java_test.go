//go:build slow

package redislibs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// watchdogLease is Redisson's default lease. It renews every third of that.
const watchdogLease = 30 * time.Second

// A JVM is costly, so each one takes many locks, given as LOCK=COUNTER_URL, and
// all share one cluster. A lock is named LIBRARY/ROUTE/KIND: see Counter.java.
func TestSlowJavaLibraries(t *testing.T) {
	project := copyMavenProject(t, "test/redislibs/java")
	redisson4, redisson3 := classPath(t, project, "compile"), classPath(t, project, "-Dredisson.version=3.52.0")
	// Each helper key and channel of a library must pass the prefixes of its lock.
	keysFile := filepath.Join(t.TempDir(), "keys")
	admin := must.Get(keys.Add(keysFile, keys.Key{Name: "admin", Role: keys.Admin}))
	password := must.Get(keys.Add(keysFile, keys.Key{
		Name: "java", Role: keys.Lock, Prefixes: []string{"redisson4/", "redisson3/", "spring/", "jedis/"},
	}))
	t.Setenv("REDIS_PASSWORD", password)
	r := newRun(t, testcluster.Config{KeysFile: keysFile, Key: admin})

	var arguments []string
	for _, lock := range []string{
		"spring/address/polling:lock", "spring/address/subscribing:lock", "spring/address/shedlock:default:job",
		"jedis/address/set", "jedis/sentinel/set",
	} {
		arguments = append(arguments, r.counterArgument(lock, true))
	}
	_, input := r.startJava("Spring and Jedis", redisson4, "OtherLocks", arguments)
	inputs := []io.WriteCloser{input}

	var kept []*keptLock
	var misused []*counter
	for library, classes := range map[string]string{"redisson4": redisson4, "redisson3": redisson3} {
		arguments := []string{r.counterArgument(library+"/address/misused", false)}
		misused, r.counters = append(misused, r.counters[len(r.counters)-1]), r.counters[:len(r.counters)-1]
		first := len(kept)
		for _, route := range []string{library + "/address/", library + "/sentinel/"} {
			for _, kind := range []string{"plain", "fair", "fenced", "read", "write", "multi"} {
				arguments = append(arguments, r.counterArgument(route+kind, true))
				kept = append(kept, r.holdNatively(route+kind+"/kept"))
			}
			arguments = append(arguments, r.counterArgument(route+"semaphore", false), r.counterArgument(route+"latch", false))
		}
		jvm, input := r.startJava(library, classes, "RedissonLocks", arguments)
		inputs = append(inputs, input)
		for _, lock := range kept[first:] {
			lock.jvm = jvm
		}
	}

	for _, input := range inputs {
		must.Get(io.WriteString(input, "\n"))
	}
	for _, lock := range kept {
		r.passToRedisson(lock)
	}
	keptSince := time.Now()
	r.injectFaults()
	r.finish()
	for _, c := range r.counters {
		if (strings.HasSuffix(c.lock, "/fenced") || strings.HasSuffix(c.lock, "/set")) && c.validated.Load() == 0 {
			t.Errorf("no token of %s was validated", c.lock)
		}
	}
	for _, c := range misused {
		if err := c.check(); !errors.Is(err, errLostIncrement) {
			t.Errorf("two writers under the read lock %s gave %v, want a lost increment", c.lock, err)
		}
	}

	// After this long, a lock would have expired if its first renewal had been its last.
	time.Sleep(time.Until(keptSince.Add(watchdogLease * 3 / 2)))
	for _, lock := range kept {
		r.wantStillKept(lock)
	}
	for _, input := range inputs {
		must.Do(t, input.Close())
	}
	for _, lock := range kept {
		select {
		case err := <-lock.nativeWaiter:
			must.Do(t, err)
		case <-time.After(testcluster.Patience):
			t.Fatalf("the native waiter did not get %s after Redisson's unlock", lock.name)
		}
	}
}

// keptLock passes from a native holder to Redisson, which keeps it through the
// faults, and then to a native waiter.
type keptLock struct {
	name         string
	jvm          *testcluster.Process
	nativeID     string
	token        uint64 // Redisson's
	nativeWaiter chan error
}

// holdNatively takes a lease so long that Redisson, which sleeps for as long as
// a lock's PTTL, gets the lock in time only if it is woken.
func (r *run) holdNatively(name string) *keptLock {
	lock := &keptLock{name: name, nativeID: testcluster.NewID(), nativeWaiter: make(chan error, 1)}
	_, err := r.cluster.Leader().Acquire(r.t.Context(), api.AcquireRequest{Lock: name, ID: lock.nativeID, TTLMs: new(time.Hour.Milliseconds())})
	must.Do(r.t, err)
	return lock
}

func (r *run) passToRedisson(lock *keptLock) {
	lock.jvm.WaitLog(lock.name + " waits")
	if strings.Contains(lock.jvm.Log(), lock.name+" held") {
		r.t.Fatalf("Redisson took %s from a native holder", lock.name)
	}
	node := r.cluster.Follower()
	must.Do(r.t, node.Release(r.t.Context(), lock.nativeID))
	lock.jvm.WaitLog(lock.name + " held")
	view, err := node.Lock(r.t.Context(), lock.name)
	if err != nil || len(view.Holders) != 1 {
		r.t.Fatalf("Redisson holds %s, and the native API shows %+v, %v", lock.name, view, err)
	}
	lock.token = view.Holders[0].Token
	if strings.Contains(lock.name, "fenced") {
		lock.jvm.WaitLog(fmt.Sprintf("%s held %d\n", lock.name, lock.token))
	}
	go func() {
		_, err := r.picket.Lock(r.t.Context(), lock.name)
		lock.nativeWaiter <- err
	}()
}

func (r *run) wantStillKept(lock *keptLock) {
	var view api.LockView
	testcluster.Eventually(r.t, "a view of "+lock.name, func(ctx context.Context) (err error) {
		view, err = r.cluster.Leader().Lock(ctx, lock.name)
		return err
	})
	if len(view.Holders) != 1 || view.Holders[0].Token != lock.token || len(lock.nativeWaiter) > 0 {
		r.t.Errorf("Redisson should still hold %s under token %d, and the lock is %+v", lock.name, lock.token, view)
	}
}

func (r *run) counterArgument(lock string, native bool) string {
	return lock + "=" + r.startCounter(lock, native)
}

func (r *run) startJava(name, classes, class string, arguments []string) (*testcluster.Process, io.WriteCloser) {
	cmd := exec.Command(testcluster.Require(r.t, "java", "apt-get install default-jdk-headless"),
		append([]string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
			"-cp", classes, "redislibs." + class}, arguments...)...)
	cmd.Env = append(testcluster.Environ(), fmt.Sprint("LEASE_MS=", lease.Milliseconds()),
		"REDIS_ADDRESS="+r.balancer, "REDIS_SENTINELS="+strings.Join(r.nodes, ","), "REDIS_MASTER=picket")
	input := must.Get(cmd.StdinPipe())
	jvm := testcluster.Spawn(r.t, name, cmd)
	jvm.WaitLog("connected") // JVMs that start together starve each other
	return jvm, input
}

// copyMavenProject copies a folder and its parent POM, so that the checkout stays clean.
func copyMavenProject(t *testing.T, folder string) (project string) {
	const parent = "sdk/java/pom.xml"
	root, dir := testcluster.Root(t), t.TempDir()
	must.Do(t, os.CopyFS(filepath.Join(dir, folder), os.DirFS(filepath.Join(root, folder))))
	must.Do(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, parent)), 0o700))
	must.Do(t, os.WriteFile(filepath.Join(dir, parent), must.Get(os.ReadFile(filepath.Join(root, parent))), 0o600))
	return filepath.Join(dir, folder)
}

func maven(t *testing.T, project string, arguments ...string) *exec.Cmd {
	mvn := testcluster.Require(t, "mvn", "apt-get install maven")
	cmd := exec.Command(mvn, append([]string{"--batch-mode", "--quiet", "--file", project}, arguments...)...)
	cmd.Env = append(testcluster.Environ(), "MAVEN_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
	return cmd
}

// classPath runs Maven with one more argument, and returns the project's class path.
func classPath(t *testing.T, project, argument string) string {
	file := filepath.Join(t.TempDir(), "classpath")
	cmd := maven(t, project, argument, "dependency:build-classpath", "-Dmdep.outputFile="+file)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return filepath.Join(project, "target", "classes") + string(os.PathListSeparator) + string(must.Get(os.ReadFile(file)))
}
