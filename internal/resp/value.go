// Package resp reads and writes the Redis serialization protocol, versions 2 and 3.
// A [Reader] takes commands from a client that it does not trust, and a [Value] is
// a reply in either version.
package resp

import "strconv"

// Kind is the type of a reply.
type Kind uint8

// The kinds. RESP2 lacks the last four: it gets a map or a push as an array, and a
// double or a verbatim string as a bulk string.
const (
	KindNull Kind = iota
	KindNullArray
	KindSimple
	KindError
	KindInteger
	KindBulk
	KindArray
	KindMap
	KindPush
	KindDouble
	KindVerbatim
)

// Value is a reply. The zero Value is null.
type Value struct {
	Kind Kind
	// Text is set for the strings, errors and doubles.
	Text string
	Int  int64
	// Items are the elements of an array or a push, or a map's keys and values in turn.
	Items []Value
}

// Replies that never vary.
var (
	Null      = Value{}
	NullArray = Value{Kind: KindNullArray}
	OK        = Simple("OK")
)

// Simple is a status such as OK.
func Simple(text string) Value { return Value{Kind: KindSimple, Text: text} }

// Error is an error. Its text begins with a code such as ERR.
func Error(text string) Value { return Value{Kind: KindError, Text: text} }

// Integer is a whole number.
func Integer(n int64) Value { return Value{Kind: KindInteger, Int: n} }

// Bulk is a string of any bytes.
func Bulk(text string) Value { return Value{Kind: KindBulk, Text: text} }

// Double is a floating-point number, already formatted.
func Double(text string) Value { return Value{Kind: KindDouble, Text: text} }

// Verbatim is plain text for a person to read.
func Verbatim(text string) Value { return Value{Kind: KindVerbatim, Text: text} }

// Array is a list of replies.
func Array(items ...Value) Value { return Value{Kind: KindArray, Items: items} }

// Map takes keys and values in turn.
func Map(pairs ...Value) Value { return Value{Kind: KindMap, Items: pairs} }

// Push is a message that answers no command.
func Push(items ...Value) Value { return Value{Kind: KindPush, Items: items} }

// Bulks is an array of bulk strings.
func Bulks(texts ...string) Value {
	items := make([]Value, len(texts))
	for i, text := range texts {
		items[i] = Bulk(text)
	}
	return Array(items...)
}

// Append appends the encoded value to dst.
func (v Value) Append(dst []byte, resp3 bool) []byte {
	switch {
	case v.Kind == KindSimple:
		return appendLine(dst, '+', v.Text)
	case v.Kind == KindError:
		return appendLine(dst, '-', v.Text)
	case v.Kind == KindInteger:
		return appendNumber(dst, ':', v.Int)
	case resp3 && (v.Kind == KindNull || v.Kind == KindNullArray):
		return append(dst, "_\r\n"...)
	case v.Kind == KindNull:
		return append(dst, "$-1\r\n"...)
	case v.Kind == KindNullArray:
		return append(dst, "*-1\r\n"...)
	case resp3 && v.Kind == KindDouble:
		return appendLine(dst, ',', v.Text)
	case resp3 && v.Kind == KindVerbatim:
		return appendString(dst, '=', "txt:"+v.Text)
	case v.Kind == KindBulk || v.Kind == KindDouble || v.Kind == KindVerbatim:
		return appendString(dst, '$', v.Text)
	case resp3 && v.Kind == KindMap:
		dst = appendNumber(dst, '%', int64(len(v.Items)/2))
	case resp3 && v.Kind == KindPush:
		dst = appendNumber(dst, '>', int64(len(v.Items)))
	default:
		dst = appendNumber(dst, '*', int64(len(v.Items)))
	}
	for _, item := range v.Items {
		dst = item.Append(dst, resp3)
	}
	return dst
}

// appendLine replaces line breaks with spaces, so that a caller's text which an
// error quotes can never pass for another reply.
func appendLine(dst []byte, prefix byte, text string) []byte {
	dst = append(dst, prefix)
	for _, c := range []byte(text) {
		if c == '\r' || c == '\n' {
			c = ' '
		}
		dst = append(dst, c)
	}
	return append(dst, '\r', '\n')
}

func appendNumber(dst []byte, prefix byte, n int64) []byte {
	return append(strconv.AppendInt(append(dst, prefix), n, 10), '\r', '\n')
}

func appendString(dst []byte, prefix byte, text string) []byte {
	return append(append(appendNumber(dst, prefix, int64(len(text))), text...), '\r', '\n')
}
