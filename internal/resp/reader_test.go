package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
)

var testLimits = Limits{Bytes: 64 << 10, Arguments: 8}

// readAll returns the commands before the first error, that error, and the most that
// the reader reserved.
func readAll(source io.Reader, limits Limits) (commands [][]string, reserved int, err error) {
	r := NewReader(source, limits)
	r.Reserve = func(bytes int) bool {
		reserved = max(reserved, bytes)
		return true
	}
	for err == nil {
		var command []string
		if command, err = r.Next(); command != nil {
			commands = append(commands, command)
		} else if err == nil {
			err = r.Fill()
		}
	}
	return commands, reserved, err
}

var inputs = []struct{ input, commands, err string }{
	{"*2\r\n$3\r\nGET\r\n$1\r\na\r\n", `[["GET" "a"]]`, "EOF"},
	{"*2\r\n$0\r\n\r\n$4\r\n\r\n\x00\xff\r\nPING\r\n", `[["" "\r\n\x00\xff"] ["PING"]]`, "EOF"},
	{"*0\r\n*-1\r\n\r\n \t\nPING\n", `[["PING"]]`, "EOF"},
	{"*2\r\n$3\r\nGET\r\n$1\r\na\r", `[]`, "EOF"},
	{" set  a\t\"b c\\n\\x41\\xZ\\\"\" 'it\\'s \\n' x\"y\" \"\"\r\n", `[["set" "a" "b c\nAxZ\"" "it's \\n" "xy" ""]]`, "EOF"},
	{"set a \"b\r\n", `[]`, "unbalanced quotes"},
	{"set a \"b\"c\r\n", `[]`, "unbalanced quotes"},
	{"PING\r\n*x\r\nPING\r\n", `[["PING"]]`, "invalid multibulk length"},
	{"*\r\n", `[]`, "invalid multibulk length"},
	{"*1\n", `[]`, "invalid multibulk length"},
	{"*99999999999999999999\r\n", `[]`, "invalid multibulk length"},
	{"*1\r\n:1\r\n", `[]`, "expected '$', got ':'"},
	{"*1\r\n*1\r\n", `[]`, "expected '$', got '*'"},
	{"*1\r\n$-1\r\n", `[]`, "invalid bulk length"},
	{"*1\r\n$1\r\nab\r\n", `[]`, "longer than its length"},
	{"*9\r\n", `[]`, "at most 65536 bytes and 8 arguments"},
	{"*1\r\n$999999999999\r\n", `[]`, "at most 65536 bytes"},
	{"a b c d e f g h i\r\n", `[]`, "8 arguments"},
	{"POST / HTTP/1.1\r\nHost: a\r\n\r\nDEL a\r\n", `[]`, "not HTTP"},
	{"SET /a HTTP/1.1\r\n", `[]`, "not HTTP"},
	{"PRI * HTTP/2.0\r\n", `[]`, "not HTTP"},
	{"\x16\x03\x01\nDEL a\n", `[]`, "does not use TLS"},
}

func TestReader(t *testing.T) {
	for _, c := range inputs {
		commands, _, err := readAll(strings.NewReader(c.input), testLimits)
		if got := fmt.Sprintf("%q", commands); got != c.commands || !strings.Contains(err.Error(), c.err) {
			t.Errorf("%q: got %s, %v; want %s, %s", c.input, got, err, c.commands, c.err)
		}
	}
}

// repeat is input with no end.
type repeat byte

func (r repeat) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(r)}, len(p))), nil
}

func TestEndlessInputIsRefusedWithinTheLimit(t *testing.T) {
	for _, start := range []string{"", "*", "*1\r\n$", "*1\r\n$60000\r\n", "set a \""} {
		_, reserved, err := readAll(io.MultiReader(strings.NewReader(start), repeat('1')), testLimits)
		if _, refused := errors.AsType[ProtocolError](err); !refused || BufferBytes+reserved > testLimits.Bytes {
			t.Errorf("%q and digits for ever: %v, with %d more bytes", start, err, reserved)
		}
	}
}

func TestMemoryFollowsWhatHasArrived(t *testing.T) {
	if _, reserved, _ := readAll(strings.NewReader("*1\r\n$60000\r\nx"), testLimits); reserved != 0 {
		t.Errorf("a length alone took %d bytes", reserved)
	}
	large := string(Bulks(strings.Repeat("x", 60000)).Append(nil, false))
	for _, room := range []bool{true, false} {
		r, held := NewReader(strings.NewReader(large), testLimits), 0
		r.Reserve = func(bytes int) bool {
			held = bytes
			return room
		}
		var err error
		for err == nil {
			if command, _ := r.Next(); command == nil {
				err = r.Fill()
			}
		}
		if room && (!errors.Is(err, io.EOF) || held != 0) || !room && !errors.Is(err, ErrNoMemory) {
			t.Errorf("room %v: ended with %v, holding %d bytes", room, err, held)
		}
	}
}

func TestPipelineOfAnySizes(t *testing.T) {
	var want [][]string
	var input []byte
	for size := 0; size < 60000; size += 1 + size/8 {
		want = append(want, []string{"ECHO", strings.Repeat("x", size)})
		input = Bulks(want[len(want)-1]...).Append(input, false)
	}
	for _, source := range []io.Reader{bytes.NewReader(input), iotest.HalfReader(bytes.NewReader(input))} {
		if got, _, err := readAll(source, testLimits); !reflect.DeepEqual(got, want) {
			t.Errorf("read %d of %d commands as sent, and then %v", len(got), len(want), err)
		}
	}
}

// FuzzReader checks that the result does not depend on how the input is split, that
// limits hold, and that a command means the same once encoded.
func FuzzReader(f *testing.F) {
	for _, c := range inputs {
		f.Add([]byte(c.input))
	}
	limits := Limits{Bytes: 100, Arguments: 6}
	f.Fuzz(func(t *testing.T, input []byte) {
		whole, _, wholeErr := readAll(bytes.NewReader(input), limits)
		split, _, splitErr := readAll(iotest.OneByteReader(bytes.NewReader(input)), limits)
		if !reflect.DeepEqual(whole, split) || wholeErr.Error() != splitErr.Error() {
			t.Fatalf("at once: %q, %v; a byte at a time: %q, %v", whole, wholeErr, split, splitErr)
		}
		var encoded []byte
		for _, command := range whole {
			if len(command) == 0 || len(command) > limits.Arguments || len(strings.Join(command, "")) > limits.Bytes {
				t.Fatalf("%q passes the limits", command)
			}
			encoded = Bulks(command...).Append(encoded, false)
		}
		if again, _, _ := readAll(bytes.NewReader(encoded), testLimits); !reflect.DeepEqual(again, whole) {
			t.Fatalf("%q came back as %q", whole, again)
		}
	})
}

func TestAppend(t *testing.T) {
	for _, c := range []struct {
		value        Value
		resp2, resp3 string
	}{
		{Null, "$-1\r\n", "_\r\n"},
		{NullArray, "*-1\r\n", "_\r\n"},
		{Error("ERR a\r\n+OK"), "-ERR a  +OK\r\n", "-ERR a  +OK\r\n"},
		{Double("1.5"), "$3\r\n1.5\r\n", ",1.5\r\n"},
		{Verbatim("a"), "$1\r\na\r\n", "=5\r\ntxt:a\r\n"},
		{Map(Bulk(""), Integer(-1)), "*2\r\n$0\r\n\r\n:-1\r\n", "%1\r\n$0\r\n\r\n:-1\r\n"},
		{Push(OK, Array()), "*2\r\n+OK\r\n*0\r\n", ">2\r\n+OK\r\n*0\r\n"},
	} {
		if two, three := string(c.value.Append(nil, false)), string(c.value.Append(nil, true)); two != c.resp2 || three != c.resp3 {
			t.Errorf("got %q and %q, want %q and %q", two, three, c.resp2, c.resp3)
		}
	}
}
