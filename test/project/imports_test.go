package project

import (
	"path"
	"slices"
	"strings"
	"testing"
)

const (
	bbolt      = "go.etcd.io/bbolt/... "
	hashicorp  = "github.com/hashicorp/... "
	prometheus = "github.com/prometheus/client_golang/... "
	strictJSON = "github.com/go-json-experiment/json/... "
	xSync      = "golang.org/x/sync/... "
	xSys       = "golang.org/x/sys/... "
	xText      = "golang.org/x/text/... "

	// utilities know nothing of locks.
	utilities = "internal/clock internal/durable internal/reload internal/certs internal/version internal/millis internal/daemon internal/connlimit internal/share internal/hostlimit "
)

// mayImport lists all that each package may import besides the standard
// library. A package with no row may not exist. Imports run one way:
// server → httpapi → service → raft → fsm → api. Test files are not checked.
var mayImport = map[string]string{
	"api": "",
	"fsm": "api internal/keyspace github.com/tidwall/btree",

	"raft/...":          "api fsm raft/internal/... internal/keyspace internal/redislog internal/failpoint internal/boltcheck " + utilities + hashicorp + bbolt + prometheus + xSync + xSys + xText,
	"internal/service":  "api fsm raft internal/keys internal/activity internal/keyspace internal/rediscmd internal/redislog golang.org/x/time/rate golang.org/x/sync/semaphore " + utilities + prometheus,
	"internal/forward":  "api raft internal/service internal/calljson internal/keyspace internal/redislog " + utilities,
	"httpapi/...":       "api raft httpapi/ui internal/service internal/forward internal/keys github.com/gorilla/mux " + utilities + prometheus + strictJSON + xSync + xText,
	"internal/redisapi": "api internal/service internal/keyspace internal/rediscmd internal/resp " + utilities + prometheus + xSys,
	"internal/server":   "api raft httpapi internal/redisapi internal/audit internal/service internal/forward internal/keys " + utilities + prometheus + xSync,
	"internal/activity": "api fsm internal/keys",
	"internal/audit":    "api fsm internal/history gopkg.in/natefinch/lumberjack.v2 " + utilities + prometheus,
	"internal/history":  "api",
	"internal/calljson": "api",
	"internal/redislog": "internal/keyspace",
	"internal/keys":     "api " + utilities + strictJSON,

	"internal/rediscmd/...": "api internal/keys internal/keyspace internal/resp internal/rediscmd/... github.com/yuin/gopher-lua/...",

	"client":             "api internal/calljson " + utilities,
	"pickettest":         "client internal/server",
	"fencing":            "api internal/boltcheck " + utilities + bbolt + xSync + xSys + xText,
	"fencing/redisfence": "api fencing github.com/redis/go-redis/v9",

	"cmd/picket": "api client raft internal/audit internal/history internal/server internal/keys internal/fenceproxy internal/supervise internal/load/... " +
		"github.com/spf13/... golang.org/x/term " + utilities + xText,
	"internal/fenceproxy":      "api fencing " + utilities,
	"internal/supervise":       xSys,
	"internal/load":            utilities + xSync,
	"internal/load/picketload": "client internal/load",

	"internal/boltcheck": "",
	"internal/keyspace":  "api",
	"internal/certs":     "internal/reload",
	"internal/clock":     xSys,
	"internal/connlimit": "internal/share " + xSync,
	"internal/daemon":    "internal/reload",
	"internal/share":     "",
	"internal/hostlimit": "",
	"internal/millis":    "",
	"internal/resp":      "",
	"internal/durable":   "",
	"internal/failpoint": "",
	"internal/reload":    xText,
	"internal/version":   "",

	"examples/oversell":      "api client fencing internal/server github.com/go-sql-driver/mysql github.com/jackc/pgx/... modernc.org/sqlite " + xSync,
	"internal/testing/...":   "api internal/resp internal/testing/... " + xSys,
	"test/redislibs/redsync": "github.com/go-redsync/redsync/... github.com/redis/go-redis/v9",
	"test/...":               "",
}

// matches reports whether a package is the pattern's, or is below a pattern
// that ends in "/...".
func matches(pattern, pkg string) bool {
	tree, isTree := strings.CutSuffix(pattern, "/...")
	return pkg == tree || isTree && strings.HasPrefix(pkg, tree+"/")
}

// allowedImports returns a package's row: its own, or else that of its tree.
func allowedImports(pkg string) (patterns []string, listed bool) {
	row, listed := mayImport[pkg]
	for tree := pkg; !listed && tree != "."; tree = path.Dir(tree) {
		row, listed = mayImport[tree+"/..."]
	}
	return strings.Fields(row), listed
}

func TestImportRules(t *testing.T) {
	for _, file := range files(t, ".go") {
		// The benchmarks are a module of their own.
		if strings.HasSuffix(file, "_test.go") || strings.HasPrefix(file, "bench/") || strings.Contains(file, "/testdata/") {
			continue
		}
		from := path.Dir(file)
		allowed, listed := allowedImports(from)
		if !listed {
			t.Errorf("%s has no row in mayImport", from)
			continue
		}
		for _, spec := range parse(t, file).Imports {
			to, own := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			host, _, _ := strings.Cut(to, "/")
			switch {
			case from == "internal/service" && matches("net/http/...", to):
				t.Errorf("%s imports %s: the service knows no protocol", file, to)
			case !own && !strings.Contains(host, "."): // the standard library
			case !slices.ContainsFunc(allowed, func(pattern string) bool { return matches(pattern, to) }):
				t.Errorf("%s imports %s, which its row in mayImport does not list", file, to)
			}
		}
	}
}
