package sdks

import (
	"context"
	"database/sql"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/internal/testing/testdb"
)

func command(ctx context.Context, dir string, env []string, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, append(testcluster.Environ(), env...), time.Second
	return cmd
}

// run returns the output of a program that must succeed.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 4*testcluster.Patience)
	defer cancel()
	cmd := command(ctx, dir, env, program, args...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func endpointsOf(c *testcluster.Cluster) string {
	return "PICKET_ENDPOINTS=" + strings.Join(c.Endpoints(), ",")
}

// sharedFence is a lock that Go and another client both write under.
const sharedFence = "café €"

// startDatabases returns the variables POSTGRES_URL and MYSQL_URL. In each
// database Go has written token 200 under sharedFence, and the test fails
// unless another client then writes a token above 250.
func startDatabases(t *testing.T) (env []string) {
	postgres, mariadb := testdb.PostgreSQL(t), testdb.MariaDB(t)
	for dialect, db := range map[fencing.Dialect]*sql.DB{
		fencing.PostgreSQL: must.Get(sql.Open("pgx", postgres.DSN)),
		fencing.MySQL:      must.Get(sql.Open("mysql", mariadb.DSN)),
	} {
		write := func(token uint64) error {
			tx := must.Get(db.Begin())
			if err := dialect.Write(context.Background(), tx, sharedFence, token); err != nil {
				return err
			}
			return tx.Commit()
		}
		must.Get(db.Exec(dialect.Schema()))
		must.Do(t, write(200))
		t.Cleanup(func() {
			defer db.Close()
			if err := write(250); !errors.Is(err, fencing.ErrStale) && !t.Skipped() { // the other language may be missing
				t.Errorf("%s: Go's write after the other client's gave %v, want ErrStale", dialect, err)
			}
		})
	}
	address := must.Get(mysql.ParseDSN(mariadb.DSN))
	return []string{"POSTGRES_URL=" + postgres.DSN, "MYSQL_URL=mysql://root@" + address.Addr + "/" + address.DBName}
}

// holdThroughFailover runs a program that takes the lock "held", prints
// "holding", takes the lock "gate" inside it, and prints "done" once it has
// released both with no error. The leader is killed while the program waits.
func holdThroughFailover(t *testing.T, dir, program string, args ...string) {
	c := testcluster.Start(t, testcluster.Config{})
	leader := c.Leader()
	node := c.Others(leader)[0]
	gate := must.Get(node.Acquire(t.Context(), api.AcquireRequest{Lock: "gate", TTLMs: new(time.Hour.Milliseconds())}))
	p := testcluster.Spawn(t, program, command(t.Context(), dir, []string{endpointsOf(c)}, program, args...))
	p.WaitLog("holding")
	leader.Kill()
	testcluster.Eventually(t, "a new leader that knows the holder", func(ctx context.Context) error {
		if _, err := node.Acquire(ctx, api.AcquireRequest{Lock: "held"}); testcluster.Code(err) != api.CodeBusy {
			return errors.Join(errors.New("a rival was not told busy"), err)
		}
		return node.Release(ctx, gate.ID)
	})
	if p.WaitLog("done"); p.Wait() != 0 {
		t.Errorf("%s exited with code %d", program, p.Wait())
	}
}
