package sandbox

import (
	"errors"
	"strings"
	"testing"

	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/testing/redistest"
)

const testSteps = 250_000

var errRefused = errors.New("refused")

// echo stands for the commands: it replies with its arguments, fails or refuses.
func echo(command []string) (resp.Value, error) {
	switch command[0] {
	case "fail":
		return resp.Error("WRONGTYPE failed"), nil
	case "refuse":
		return resp.Null, errRefused
	}
	return resp.Bulks(command...), nil
}

func runSource(in *Interpreter, source string) (resp.Value, error) {
	script, _, err := Compile(source)
	if err != nil {
		return resp.Null, err
	}
	steps := testSteps
	return in.Run(script, Invocation{SHA: "sha", Keys: []string{"k"}, Args: []string{"3", "owner"}, Steps: &steps, Call: echo})
}

// Each of these goes wrong on gopher-lua as it comes. test/redisdiff has more, checked against Redis.
func TestScriptsFollowLua51(t *testing.T) {
	var in Interpreter
	for source, want := range map[string]string{
		`local n = 0 for i = ARGV[1], '1', '-1' do n = n + i end return n`:                                 ":6",
		`return {string.sub(ARGV[2], '2', ARGV[1]), ARGV[2]:sub(-2)}`:                                      "[$wn $er]",
		`return {tonumber('1e3'), tonumber('010'), '010' + 0, 0010, tonumber(' 0x10 ')}`:                   "[:1000 :10 :10 :10 :16]",
		`return {tostring(tonumber('0b1')), tostring(tonumber('1_0')), tonumber('inf') .. ''}`:             "[$nil $nil $inf]",
		`return {0.1 + 0.2 .. '', 2^53 .. '', tostring(1e15), tostring(1e14 - 1)}`:                         "[$0.3 $9.007199254741e+15 $1e+15 $99999999999999]",
		`return redis.call(2^53 - 1, 0.1, 1e15)`:                                                           "[$9007199254740991 $0.10000000000000001 $1000000000000000]",
		`local a, b = 1, 2 a, b = b, a return {a, b}`:                                                      "[:2 :1]",
		`local function f(a, p) p = tonumber(p) return p + a end return f(1, '2')`:                         ":3",
		`local n = 0 local function add() n = n + 1 end pcall(error) add() return n`:                       ":1",
		`local f pcall(function() local x = 7 f = function() return x end error() end) return f()`:         ":7",
		`do local a, b, c = 9, 9, 9 end local n = 0 for k in next, {1, 2} do n = n + k end return n`:       ":3",
		`local function two() return 1, 2 end return {#{5, 6, x = two()}, #{two(), two()}, #{(two())}}`:    "[:2 :3 :1]",
		`local function f(a, ...) return {a, select('#', ...), (...), ...} end return f(1, 2, 3)`:          "[:1 :2 :2 :2 :3]",
		`local t = {n = 1} function t:add(d) self.n = self.n + d end t:add(2) t[1e6] = t.n return t[1e6]`:  ":3",
		`return {pcall(redis.call, 'fail')}`:                                                               "[nil $WRONGTYPE failed]",
		"local x\nreturn redis.call('fail')":                                                               "-WRONGTYPE failed script: sha, on @user_script:2.",
		`local function fact(n) if n == 0 then return 1 end return n * fact(n - 1) end return fact(5) % 7`: ":1",
	} {
		if reply, err := runSource(&in, source); err != nil || redistest.Format(reply) != want {
			t.Errorf("%s\ngave %s, %v; want %s", source, redistest.Format(reply), err, want)
		}
	}
}

func TestScriptsCannotReachBeyondTheirLibrary(t *testing.T) {
	var in Interpreter
	for _, name := range strings.Fields(`_G os io debug package require load loadstring dofile loadfile coroutine channel
		getmetatable setmetatable rawset rawget getfenv setfenv newproxy print collectgarbage xpcall module cjson
		string.rep string.find string.gsub string.format string.dump table.sort math.random redis.setresp`) {
		reply, err := runSource(&in, "return "+name)
		if last := name[strings.Index(name, ".")+1:]; err != nil || reply.Kind != resp.KindError || !strings.Contains(reply.Text, "'"+last+"'") {
			t.Errorf("%s gave %s, %v; want an error that names it", name, redistest.Format(reply), err)
		}
	}
}

// probe shows all that an earlier script might have changed.
const probe = `local n = 0
for _, library in ipairs({redis, string, table, math}) do for _ in pairs(library) do n = n + 1 end end
return {n, redis.call('x')[1], tostring(1), ('ab'):len(), math.max(1, 2), #KEYS, KEYS[1], #ARGV, (pcall(function() return leak end))}`

func checkUnchanged(t *testing.T, in *Interpreter, after string) {
	t.Helper()
	const want = "[:16 $x $1 :2 :2 :1 $k :2 nil]"
	if reply, err := runSource(in, probe); err != nil || redistest.Format(reply) != want {
		t.Fatalf("after %.200s\nthe next script gave %s, %v; want %s", after, redistest.Format(reply), err, want)
	}
}

func TestNoScriptAffectsTheNext(t *testing.T) {
	var in Interpreter
	for _, source := range []string{
		`leak = 1`, `tostring = nil`, `KEYS = {}`, `function leak() end`, `local a a, leak = 1, 2`,
		`redis.call = nil`, `redis.leak = 1`, `function math.max() end`, `function string:len() end`,
		`local a, t = 1, math a, t.max = 1, 2`, `table.insert(table, 1)`, `table.insert(redis, 1, 1)`,
	} {
		if reply, err := runSource(&in, source); err != nil || !strings.Contains(reply.Text, "readonly table") {
			t.Errorf("%s gave %s, %v; want a refusal", source, redistest.Format(reply), err)
		}
		checkUnchanged(t, &in, source)
	}
	const own = `KEYS[1] = 'other' table.insert(ARGV, 'more') return #ARGV`
	if reply, err := runSource(&in, own); err != nil || reply.Int != 3 {
		t.Errorf("%s gave %s, %v", own, redistest.Format(reply), err)
	}
	checkUnchanged(t, &in, own)
}
