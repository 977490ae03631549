package redis

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/redistest"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

func picket(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.Command(testcluster.Binary(t), args...)
	cmd.Dir, cmd.Env = t.TempDir(), testcluster.Environ()
	return cmd
}

func TestRedisUnderKeysAndTLS(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "keys.json")
	keys := func(args string) string {
		return strings.TrimSpace(string(must.Get(picket(t, append(strings.Fields("keys "+args), "--keys-file", file)...).Output())))
	}
	admin, reader := keys("add admin --role admin"), keys("add reader --role read")
	shop := keys("add shop --role lock --prefix shop/ --max-claims 2 --max-waits 2")
	c := start(t, testcluster.Config{TLS: true, KeysFile: file, Key: admin})
	node := c.Follower()

	if reply, err := redistest.Dial(t, node.RedisAddress, nil).Do("AUTH", shop); err == nil {
		t.Errorf("without TLS, AUTH gave %s", redistest.Format(reply))
	}
	script(t, c.dial(t, node), "GET a => -NOAUTH...\nAUTH wrong => -WRONGPASS...\nAUTH "+reader+" => +OK\nGET a => nil\nSET a 1 => -NOPERM...")
	client, listener := c.dial(t, node), c.dial(t, node)
	script(t, client, `AUTH default `+shop+` => +OK
		SET bank/a 1 => -NOPERM...
		EVAL return(redis.call('get','bank/a')) 0 => -NOPERM...
		SUBSCRIBE shop/news bank/news => -NOPERM...
		SUBSCRIBE shop/1 shop/2 shop/3 => -OOM...
		SET shop/a 1 => +OK
		SET shop/b 1 => +OK
		SET shop/c 1 => -OOM...
		PEXPIRE shop/a 600000 => :1
		DEL shop/b => :1`)
	script(t, listener, "AUTH "+shop+" => +OK\nSUBSCRIBE +switch-master => [$subscribe $+switch-master :1]")
	listener.Want("[$unsubscribe $+switch-master :0]", "UNSUBSCRIBE")
	listener.Want("[$subscribe $shop/news :1]", "SUBSCRIBE", "shop/news")

	second := keys("rotate shop")
	keys("retire shop")
	until(t, client, "-NOAUTH", "GET", "shop/a")
	client.WantClosed()
	listener.WantClosed()
	until(t, c.dial(t, node), "+OK", "AUTH", second)

	t.Run("behind HAProxy", func(t *testing.T) {
		program, address := testcluster.Require(t, "haproxy", "apt-get install haproxy"), testcluster.Address(t)
		edits := []string{"bind :6379", "bind " + address, "/etc/haproxy/picket/ca.crt", c.CAFile, "picket.example.com", "localhost"}
		for _, n := range c.Nodes {
			_, port, _ := strings.Cut(n.Listen, ":")
			edits = append(edits, n.Name+".example.com:6379 port 7400", n.RedisAddress+" port "+port)
		}
		shipped := string(must.Get(os.ReadFile(filepath.Join(testcluster.Root(t), "deploy/haproxy/redis.cfg"))))
		config := "global\n maxconn 100\n nbthread 1\n" + strings.NewReplacer(edits...).Replace(shipped)
		if strings.Contains(config, "example.com") {
			t.Fatalf("the file still names another host:\n%s", config)
		}
		path := filepath.Join(t.TempDir(), "haproxy.cfg")
		must.Do(t, os.WriteFile(path, []byte(config), 0o600))
		testcluster.Spawn(t, "haproxy", exec.Command(program, "-db", "-f", path))
		node.Kill()
		for range c.Nodes {
			script(t, c.dial(t, &testcluster.Node{Name: "haproxy", RedisAddress: address}), "AUTH "+admin+" => +OK\nGET shop/a => $1")
		}
	})
}

func TestRedisFlags(t *testing.T) {
	t.Parallel()
	port := testcluster.Ports(t, 3)
	dev := testcluster.Spawn(t, "picket dev", picket(t, "dev", "--port", "0", "--redis-port", strconv.Itoa(port)))
	last := "127.0.0.1:" + strconv.Itoa(port+2)
	dev.WaitLog(last)
	cluster{new(testcluster.Cluster)}.dial(t, &testcluster.Node{RedisAddress: last}).Want("+OK", "SET", "a", "1")

	serve := "serve --listen " + testcluster.Address(t)
	for args, want := range map[string]string{
		serve + " --redis-listen 0.0.0.0:0":                                  "--redis-listen 0.0.0.0:0 is beyond loopback",
		serve + " --redis-listen 6379":                                       "--redis-listen must be HOST:PORT",
		serve + " --redis-listen " + last:                                    "change --redis-listen",
		serve + " --redis-advertise " + last:                                 "needs --redis-listen",
		serve + " --redis-listen 127.0.0.1:0 --redis-advertise 0.0.0.0:6379": "--redis-advertise must be",
		"dev --port 0 --redis-port " + strconv.Itoa(port):                    "change --redis-port",
		"dev --port 0 --redis-port 65535":                                    "--redis-port must be",
	} {
		if p := testcluster.Spawn(t, "picket", picket(t, strings.Fields(args)...)); p.Wait() <= 0 || !strings.Contains(p.Log(), want) {
			t.Errorf("picket %s: want a failure with %q", args, want)
		}
	}
}
