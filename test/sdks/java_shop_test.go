//go:build slow

package sdks

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/internal/testing/testdb"
)

func TestSlowSpringShop(t *testing.T) {
	const units, firstBuyers, laterBuyers = 100, 30, 99
	jar := buildSpringShop(t)
	c, postgres := testcluster.Start(t, testcluster.Config{}), testdb.PostgreSQL(t)
	env := []string{endpointsOf(c), "SPRING_DATASOURCE_URL=jdbc:postgresql://" + must.Get(url.Parse(postgres.DSN)).Host + "/postgres?user=postgres"}
	frozen, other := startSpringShop(t, jar, env), startSpringShop(t, jar, env)

	// One JVM has read the stock, and is frozen before it writes.
	lateSale := make(chan string, 1)
	go func() {
		status, body, err := frozen.put(t.Context(), "late?payment=PT10S")
		lateSale <- fmt.Sprint(status, " ", body, err)
	}()
	frozen.WaitLog("Taking a payment for 10000 ms, with 100 units left")
	frozen.Pause()
	sold := sell(t, "first", firstBuyers, other)

	frozen.Resume()
	if reply := <-lateSale; !strings.HasPrefix(reply, "503 stale_token") {
		t.Fatalf("the frozen JVM's sale gave %q, want the fence's refusal", reply)
	}

	db := must.Get(sql.Open("pgx", postgres.DSN))
	defer db.Close()
	count := func(query string) (n int) {
		must.Do(t, db.QueryRow(query).Scan(&n))
		return n
	}
	leader, soldLater := c.Leader(), make(chan int, 1)
	go func() { soldLater <- sell(t, "later", laterBuyers, frozen, other) }()
	testcluster.Eventually(t, "both JVMs to be selling", func(context.Context) error {
		if n := count("SELECT count(*) FROM sales"); n < firstBuyers+10 {
			return fmt.Errorf("%d sales so far", n)
		}
		return nil
	})
	leader.Kill()
	sold += <-soldLater

	if sales, left := count("SELECT count(*) FROM sales"), count("SELECT units FROM stock"); sold != units || sales != units || left != 0 {
		t.Errorf("of %d units, %d buyers were sold one, %d sales are recorded and %d units are left", units, sold, sales, left)
	}
	if frozen.sold.Load() == 0 {
		t.Error("the JVM that was frozen sold nothing afterwards")
	}
}

// buildSpringShop installs the jars in the user's Maven repository, as the manual
// says to, and builds the example against them.
func buildSpringShop(t *testing.T) (jar string) {
	mvn := testcluster.Require(t, "mvn", "apt-get install maven")
	dir := t.TempDir()
	for _, folder := range []string{"sdk/java", "examples/spring-shop"} {
		must.Do(t, os.CopyFS(filepath.Join(dir, folder), os.DirFS(filepath.Join(testcluster.Root(t), folder))))
	}
	for _, args := range []string{
		"-f sdk/java install -DskipTests -Dspotless.check.skip -Dcheckstyle.skip -pl picket-spring-boot-starter -am",
		"-f examples/spring-shop package",
	} {
		build := command(t.Context(), dir, []string{"MAVEN_OPTS=-XX:TieredStopAtLevel=1"}, mvn, strings.Fields("--batch-mode --quiet "+args)...)
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", build, err, out)
		}
	}
	return filepath.Join(dir, "examples/spring-shop/target/shop.jar")
}

// springShop is one JVM of the example.
type springShop struct {
	*testcluster.Process
	url  string
	sold atomic.Int64
}

func startSpringShop(t *testing.T, jar string, env []string) *springShop {
	java, port := testcluster.Require(t, "java", "apt-get install default-jdk-headless"), testcluster.Ports(t, 1)
	cmd := command(t.Context(), t.TempDir(), env, java, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-jar", jar, fmt.Sprint("--server.port=", port))
	shop := &springShop{Process: testcluster.Spawn(t, "shop", cmd), url: fmt.Sprintf("http://127.0.0.1:%d/items/1/buyers/", port)}
	shop.WaitLog("Started ShopApplication")
	return shop
}

func (s *springShop) put(ctx context.Context, buyer string) (status int, body string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 4*testcluster.Patience)
	defer cancel()
	reply, err := http.DefaultClient.Do(must.Get(http.NewRequestWithContext(ctx, http.MethodPut, s.url+buyer, nil)))
	if err != nil {
		return 0, "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return reply.StatusCode, string(text), err
}

// sell sends buyers to the shops all at once, and returns how many got a unit.
func sell(t *testing.T, group string, buyers int, shops ...*springShop) int {
	var sold atomic.Int64
	var running sync.WaitGroup
	giveUp := time.Now().Add(4 * testcluster.Patience)
	for i := range buyers {
		running.Go(func() {
			shop, buyer := shops[i%len(shops)], fmt.Sprint(group, i)
			status, body, err := shop.put(t.Context(), buyer)
			for status == http.StatusServiceUnavailable && time.Now().Before(giveUp) {
				status, body, err = shop.put(t.Context(), buyer)
			}
			if status == http.StatusOK {
				sold.Add(1)
				shop.sold.Add(1)
			} else if status != http.StatusGone {
				t.Errorf("%s got %d %s %v", buyer, status, body, err)
			}
		})
	}
	running.Wait()
	return int(sold.Load())
}
