package compat

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/testing/must"
	"github.com/picketlock/picket/internal/testing/redistest"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// redisForms uses each option and subcommand that the manual lists.
var redisForms = []string{
	"SET k v NX PX 60000", "SET k v XX EX 60", "ZRANGE z 0 -1 WITHSCORES", "ZRANGEBYSCORE z 0 1 WITHSCORES LIMIT 0 1",
	"SCRIPT LOAD return", "SCRIPT EXISTS sha", "SCRIPT FLUSH", "HELLO 2", "HELLO 3",
	"CLIENT ID", "CLIENT SETNAME name", "CLIENT GETNAME", "CLIENT SETINFO LIB-NAME name", "CLIENT SETINFO LIB-VER 1",
	"SENTINEL MASTERS", "SENTINEL MASTER m", "SENTINEL GET-MASTER-ADDR-BY-NAME m", "SENTINEL SENTINELS m", "SENTINEL REPLICAS m", "SENTINEL SLAVES m",
}

// addRedis notes the commands in the manual's table that the node knows, and the
// forms that it accepts. Package test/redisdiff checks their replies.
func (s surface) addRedis(t *testing.T, node *testcluster.Node) {
	send := func(command string) resp.Value {
		c := redistest.Dial(t, node.RedisAddress, nil)
		defer c.Close()
		return c.Must(strings.Fields(command)...)
	}
	page := string(must.Get(os.ReadFile(filepath.Join(testcluster.Root(t), "docs", "redis.md"))))
	table := regexp.MustCompile(`(?m)^\| group \| commands \|\n(\|.*\n)+`).FindString(page)
	table = regexp.MustCompile(`\(.*?\)`).ReplaceAllString(table, "") // the options
	for _, name := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(table, -1) {
		if !strings.HasPrefix(send(name[1]).Text, "ERR unknown command") {
			s.add("redis knows", name[1])
		}
	}
	for _, form := range redisForms {
		if send(form).Kind != resp.KindError {
			s.add("redis accepts", form)
		}
	}
}
