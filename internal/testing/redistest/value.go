package redistest

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/picketlock/picket/internal/resp"
)

// ReadValue reads one reply, in RESP2 or RESP3, from a server that it trusts.
func ReadValue(r *bufio.Reader) (resp.Value, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return resp.Null, err
	}
	text, ended := strings.CutSuffix(line[1:], "\r\n")
	n, notNumber := strconv.ParseInt(text, 10, 64)
	switch prefix := line[0]; {
	case !ended:
	case prefix == '_':
		return resp.Null, nil
	case prefix == '+':
		return resp.Simple(text), nil
	case prefix == '-':
		return resp.Error(text), nil
	case prefix == ',':
		return resp.Double(text), nil
	case notNumber != nil:
	case prefix == ':':
		return resp.Integer(n), nil
	case prefix == '$' && n == -1:
		return resp.Null, nil
	case prefix == '*' && n == -1:
		return resp.NullArray, nil
	case n < 0:
	case prefix == '$':
		text, err := readString(r, n)
		return resp.Bulk(text), err
	case prefix == '=':
		text, err := readString(r, n)
		return resp.Verbatim(strings.TrimPrefix(text, "txt:")), err
	case prefix == '*':
		return readItems(r, resp.KindArray, n)
	case prefix == '>':
		return readItems(r, resp.KindPush, n)
	case prefix == '%':
		return readItems(r, resp.KindMap, 2*n)
	}
	return resp.Null, fmt.Errorf("not a reply: %q", line)
}

func readString(r *bufio.Reader, length int64) (string, error) {
	data := make([]byte, length+2)
	if _, err := io.ReadFull(r, data); err != nil {
		return "", err
	}
	if string(data[length:]) != "\r\n" {
		return "", fmt.Errorf("a string of %d bytes ends in %q", length, data[length:])
	}
	return string(data[:length]), nil
}

func readItems(r *bufio.Reader, kind resp.Kind, count int64) (resp.Value, error) {
	v := resp.Value{Kind: kind}
	for range count {
		item, err := ReadValue(r)
		if err != nil {
			return resp.Null, err
		}
		v.Items = append(v.Items, item)
	}
	return v, nil
}

// Format shows a reply on one line, as one of: nil, nil-array, +OK, -ERR why, :1,
// ,1.5, $text, =text, [$a :1], {$key $value} and >[$message $channel $text].
func Format(v resp.Value) string {
	items := make([]string, len(v.Items))
	for i, item := range v.Items {
		items[i] = Format(item)
	}
	list := strings.Join(items, " ")
	return map[resp.Kind]string{
		resp.KindNull: "nil", resp.KindNullArray: "nil-array",
		resp.KindSimple: "+" + v.Text, resp.KindError: "-" + v.Text,
		resp.KindInteger: ":" + strconv.FormatInt(v.Int, 10), resp.KindDouble: "," + v.Text,
		resp.KindBulk: "$" + v.Text, resp.KindVerbatim: "=" + v.Text,
		resp.KindArray: "[" + list + "]", resp.KindMap: "{" + list + "}", resp.KindPush: ">[" + list + "]",
	}[v.Kind]
}
