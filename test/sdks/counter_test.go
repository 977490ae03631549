//go:build slow

package sdks

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/sdkbuild"
	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/internal/testing/testdb"
)

const goCounterArg = "go-counter"

func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] != goCounterArg {
		m.Run()
	} else if err := countInGo(context.Background()); err != nil {
		panic(err)
	}
}

type counterWorker struct {
	*testcluster.Process
	language string
	stdin    io.Writer
}

func (w counterWorker) increments() int { return strings.Count(w.Log(), "incremented\n") }

// Each worker takes the lock, reads the row in one transaction, and writes
// value+1 in another, so only the lock and the fence keep an update from being
// lost. It prints "incremented" or "refused". If the row's command is to pause, it
// prints "paused" between the two, and writes after a line of input, with no look
// at its lock.
func TestSlowFourLanguagesShareOneCounter(t *testing.T) {
	commands := counterCommands(t)
	c, postgres := testcluster.Start(t, testcluster.Config{}), testdb.PostgreSQL(t)
	db := must.Get(sql.Open("pgx", postgres.DSN))
	defer db.Close()
	must.Get(db.Exec(fencing.PostgreSQL.Schema()))
	must.Get(db.Exec("CREATE TABLE counter AS SELECT 0 AS value, 'run' AS command"))
	order := func(command string) { must.Get(db.Exec("UPDATE counter SET command = $1", command)) }

	env := []string{endpointsOf(c), "DATABASE_URL=" + postgres.DSN, "JDBC_URL=jdbc:postgresql://" + must.Get(url.Parse(postgres.DSN)).Host + "/postgres?user=postgres"}
	var workers []counterWorker
	for language, args := range commands {
		cmd := command(t.Context(), t.TempDir(), env, args[0], args[1:]...)
		stdin := must.Get(cmd.StdinPipe())
		workers = append(workers, counterWorker{testcluster.Spawn(t, language, cmd), language, stdin})
	}
	wantProgress := func(except string) {
		for _, w := range workers {
			goal := w.increments() + 10
			testcluster.Eventually(t, "increments from "+w.language, func(context.Context) error {
				if w.language != except && w.increments() < goal {
					return fmt.Errorf("it has made %d of %d", w.increments(), goal)
				}
				return nil
			})
		}
	}
	wantProgress("")

	leader := c.Leader()
	leader.Kill()
	wantProgress("")
	leader.Start()
	c.WaitReady()
	leader = c.Leader()
	leader.Pause()
	wantProgress("")
	leader.Resume()

	for _, w := range workers {
		order("pause " + w.language)
		w.WaitLog("paused")
		w.Pause()
		order("run")
		wantProgress(w.language)
		must.Get(io.WriteString(w.stdin, "\n"))
		w.Resume()
		w.WaitLog("paused\nrefused")
		wantProgress("")
	}

	order("stop")
	var acknowledged, value int
	for _, w := range workers {
		if code := w.Wait(); code != 0 {
			t.Errorf("%s exited with code %d", w.language, code)
		}
		acknowledged += w.increments()
	}
	must.Do(t, db.QueryRow("SELECT value FROM counter").Scan(&value))
	if value != acknowledged {
		t.Errorf("the workers made %d increments, and the counter is %d", acknowledged, value)
	}
}

// counterCommands builds the workers, and returns the command of each language's.
func counterCommands(t *testing.T) map[string][]string {
	sources := must.Get(filepath.Abs(filepath.Join("testdata", "counter")))
	_, python := sdkbuild.Python(t)

	project := installJS(t, filepath.Join(sdkbuild.JS(t), "node_modules", "pg"), "--ignore-scripts")
	run(t, sources, nil, "cp", "counter.mjs", project)

	testcluster.Require(t, "mvn", "apt-get install maven")
	testcluster.Require(t, "javac", "apt-get install default-jdk-headless")
	java := filepath.Join(sdkbuild.Build(t, "java", `cd picket-client
		MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -B -q compile dependency:copy-dependencies -DincludeGroupIds=com.fasterxml.jackson.core,org.slf4j,org.postgresql`), "picket-client", "target")
	classPath := filepath.Join(java, "classes") + string(os.PathListSeparator) + filepath.Join(java, "dependency", "*")

	return map[string][]string{
		"Go":     {must.Get(os.Executable()), goCounterArg},
		"Java":   {"java", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=off", "-cp", classPath, filepath.Join(sources, "Counter.java")},
		"Node":   {"node", filepath.Join(project, "counter.mjs")},
		"Python": {python, filepath.Join(sources, "counter.py")},
	}
}

func countInGo(ctx context.Context) error {
	picket := must.Get(client.New(client.Config{Endpoints: strings.Split(os.Getenv("PICKET_ENDPOINTS"), ","), TTL: 3 * time.Second}))
	defer picket.Close()
	db := must.Get(sql.Open("pgx", os.Getenv("DATABASE_URL")))
	var value int
	var order string
	increment := func(token uint64) error {
		tx := must.Get(db.Begin())
		if err := fencing.PostgreSQL.Read(ctx, tx, "counter", token); err != nil {
			return err
		}
		if err := errors.Join(tx.QueryRow("SELECT value, command FROM counter").Scan(&value, &order), tx.Commit()); err != nil {
			return err
		}
		if order == "pause Go" {
			fmt.Println("paused")
			must.Get(bufio.NewReader(os.Stdin).ReadString('\n'))
		}
		tx = must.Get(db.Begin())
		if err := fencing.PostgreSQL.Write(ctx, tx, "counter", token); err != nil {
			return err
		}
		must.Get(tx.Exec("UPDATE counter SET value = $1", value+1))
		return tx.Commit()
	}
	for order != "stop" {
		lock := must.Get(picket.Lock(ctx, "counter"))
		switch err := increment(lock.Token()); {
		case err == nil:
			fmt.Println("incremented")
		case errors.Is(err, fencing.ErrStale):
			fmt.Println("refused")
		default:
			return err
		}
		if err := lock.Unlock(ctx); err != nil && !errors.Is(err, client.ErrLost) {
			return err
		}
	}
	return nil
}
