package sandbox

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/testing/redistest"
)

// names returns prefix1, prefix2, and so on.
func names(prefix string, n int) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprint(prefix, i+1)
	}
	return strings.Join(list, ",")
}

func forever(setUp, body string) string { return setUp + " while true do " + body + " end" }

// longString defines s and u, which are equal, of 1<<bits bytes, and apart in memory.
func longString(bits int) string {
	return fmt.Sprintf("local s = 'x' for i = 2, %d do s = s..s end local u = s..s s = s..s ", bits)
}

type runaway struct {
	name, source string
	limit        error
}

// runaways would each take time or memory without end.
var runaways = []runaway{
	{"loop", forever("", ""), ErrSteps},
	{"arithmetic", forever("local n = 0.5", "n = n + 1"), ErrSteps},
	{"globals", forever("", "local a, b, c, d = redis, math, type, KEYS"), ErrSteps},
	{"guarded globals", forever("if false then unreached = 1 end", "local a, b, c, d = redis, math, type, KEYS"), ErrSteps},
	{"tail calls", "local function f() return f() end return f()", ErrSteps},
	{"errors after tail calls", forever("local function f(n) if n == 0 then error() end return f(n - 1) end", "pcall(f, 1000)"), ErrSteps},
	{"deep errors", forever("local function f(n) if n == 0 then return #nil end return 1 + f(n - 1) end", "pcall(f, 50)"), ErrSteps},
	{"errors", forever("", "pcall(unpack, 1)"), ErrSteps},
	{"pcalls", forever("", "pcall(type, 1)"), ErrSteps},
	{"long errors", forever(longString(16), "pcall(function() return (nil)[s] end)"), ErrSteps},
	{"recursion", "local function f() return 1 + f() end return f()", errCallDepth},
	{"recursion through pcall", "local function f() pcall(f) end f()", errPcallDepth},
	{"doubling", forever("local s = 'x'", "s = s..s"), errStringBytes},
	{"appending", forever("local s = ''", "s = s..'x'"), ErrSteps},
	{"separator", longString(16) + "return table.concat({1, 2, 3, 4, 5, 6}, s)", errStringBytes},
	{"joining a range", "return table.concat({}, '', -1e18, 1e18)", ErrSteps},
	{"ordering", forever(longString(16), "local a = s < u"), ErrSteps},
	{"equality", forever(longString(16), "local a = s == u"), ErrSteps},
	{"hashing", forever(longString(16)+"local t = {a=1, b=1, c=1, d=1, e=1, f=1, g=1, h=1, [s]=1}", "local a = t[u]"), ErrSteps},
	{"parsing", forever("", "local n = '2.4703282292062327e-324' + 0"), ErrSteps},
	{"printing", forever("", "tostring(1.2345678901234e-300)"), ErrSteps},
	{"modulo", forever("local a, b = 1e308, 3e-308", "local n = a % b"), ErrSteps},
	{"power", forever("local a, b = 1.0000000000000002, 2^62 - 1024", "local n = a ^ b"), ErrSteps},
	{"array", forever("local t = {}", "t[#t + 1] = 1"), ErrSteps},
	{"fields", forever("local t, i = {}, 0.5", "t[i] = 1 i = i + 1"), ErrSteps},
	{"tables", forever("local t", "t = {t, a = 1, [0] = 1}"), ErrSteps},
	{"small tables", forever("local t", "t = {a = t}"), ErrSteps},
	{"far index", forever("", "local t = {} t[30000] = 1"), ErrSteps},
	{"far index in a constructor", forever("", "local t = {[30000] = 1}"), ErrSteps},
	{"length over holes", forever("local t = {[20000] = 1} t[20000] = nil", "local n = #t"), ErrSteps},
	{"next over deleted fields", forever("local t = {} for i = 1, 2000 do t[-i] = 1 t[-i] = nil end t.z = 1", "next(t)"), ErrSteps},
	{"inserting at the head", forever("local t = {}", "table.insert(t, 1, 1)"), ErrSteps},
	{"inserting far before", "table.insert({}, -1e18, 1)", ErrSteps},
	{"unpack", "return unpack({}, 1, 20000)", errStackValues},
	{"varargs", "local function f(...) return f(1, ...) end return f()", ErrSteps},
	{"results through calls", forever("local function f(n) if n == 0 then return unpack({}, 1, 3000) end return 1, f(n - 1) end", "f(55)"), ErrSteps},
	{"registers", forever("", "local "+names("a", 190)), ErrSteps},
	{"closures", forever("local f", "local g = f f = function() return g end"), ErrSteps},
	{"upvalues", "local function f(n) local " + names("a", 60) + forever("", "local g = function() return "+names("a", 60)+" end if n > 0 then f(n - 1) end") + " end f(50)", ErrSteps},
	{"commands", forever("", "redis.call('x')"), ErrSteps},
	{"failing commands", forever("", "redis.pcall('fail')"), ErrSteps},
	{"refused command", "redis.pcall('refuse')", errRefused},
}

var endlessReplies = []runaway{
	{"cyclic reply", "local t = {} t[1] = t return t", errReplyDepth},
	{"exponential reply", "local t = {1} for i = 1, 14 do t = {t, t, t, t} end return t", ErrSteps},
}

var costlySources = []runaway{
	{"parentheses", "return " + strings.Repeat("(", 30_000), errCompileSteps},
	{"nested tables", "return " + strings.Repeat("{", 300) + strings.Repeat("}", 300), errSyntaxDepth},
	{"nested blocks", strings.Repeat("do ", 300) + strings.Repeat("end ", 300), errSyntaxDepth},
	{"long sum", "return x" + strings.Repeat("+1", 1000), errSyntaxDepth},
	{"many sums", strings.Repeat("f(x"+strings.Repeat("+1.5", 150)+") ", 8), errCompileSteps},
	{"constants", "f" + strings.ReplaceAll(names("(", 3000), ",", ")") + ")", errCompileSteps},
	{"functions", strings.Repeat("f(function() end) ", 1000), errCompileSteps},
	{"slow numerals", strings.Repeat("f(2.4703282292062327e-324) ", 500), errCompileSteps},
}

func allRunaways() []runaway { return slices.Concat(runaways, endlessReplies, costlySources) }

func allocatedBytes() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

func TestRunawayScriptsStopWithinAFewMiB(t *testing.T) {
	var in Interpreter
	checkUnchanged(t, &in, "nothing")
	for _, c := range allRunaways() {
		before := allocatedBytes()
		if reply, err := runSource(&in, c.source); !errors.Is(err, c.limit) {
			t.Errorf("%s gave %.200s, %v; want %v", c.name, redistest.Format(reply), err, c.limit)
		}
		if mib := (allocatedBytes() - before) >> 20; mib > 12 {
			t.Errorf("%s allocated %d MiB", c.name, mib)
		}
		checkUnchanged(t, &in, c.source)
	}
}

func TestPcallCatchesNoLimit(t *testing.T) {
	var in Interpreter
	for _, c := range runaways {
		source := "pcall(pcall, function() " + c.source + " end) return 'caught'"
		if reply, err := runSource(&in, source); !errors.Is(err, c.limit) {
			t.Errorf("%s gave %.200s, %v; want %v", c.name, redistest.Format(reply), err, c.limit)
		}
		checkUnchanged(t, &in, source)
	}
}

func TestErrorValuesAreBounded(t *testing.T) {
	var in Interpreter
	for _, raise := range []string{
		"error(s)", "error({err = s})", "assert(false, s)", "return {err = s}", "return redis.error_reply(s)",
		"return (nil)[s]", "return math[s]", "local t = {} t.err = t error(t)", "error()", "error(type)",
	} {
		reply, err := runSource(&in, longString(16)+raise)
		if err != nil || reply.Kind != resp.KindError || len(reply.Text) > maxErrorBytes+100 {
			t.Errorf("%s gave %d bytes: %.100s, %v", raise, len(reply.Text), redistest.Format(reply), err)
		}
	}
}

func TestAnArrayIsNeverCutShort(t *testing.T) {
	script, _, err := Compile("local t = {} for i = 1, 40000 do t[i] = i end return #t")
	if err != nil {
		t.Fatal(err)
	}
	steps := 100 * testSteps
	if reply, err := new(Interpreter).Run(script, Invocation{Steps: &steps}); !errors.Is(err, errArrayLength) {
		t.Errorf("got %s, %v", redistest.Format(reply), err)
	}
}

// BenchmarkWorstCase shows how long each kind of runaway script holds the leader.
func BenchmarkWorstCase(b *testing.B) {
	var in Interpreter
	for _, c := range allRunaways() {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := runSource(&in, c.source); err == nil {
					b.Fatal("the script finished")
				}
			}
		})
	}
}

func FuzzScript(f *testing.F) {
	for _, c := range slices.Concat(runaways, endlessReplies) {
		f.Add(c.source)
	}
	f.Add(probe)
	var in Interpreter
	f.Fuzz(func(t *testing.T, source string) {
		before := allocatedBytes()
		_, err := runSource(&in, source)
		if errors.Is(err, errInternal) || err != nil && strings.Contains(err.Error(), "runtime error") {
			t.Fatal(err)
		}
		if mib := (allocatedBytes() - before) >> 20; mib > 24 {
			t.Fatalf("allocated %d MiB", mib)
		}
		checkUnchanged(t, &in, source)
	})
}
