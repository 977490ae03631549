package resp

import (
	"bytes"
	"encoding/hex"
	"strings"
)

const (
	errHTTP   ProtocolError = "this port serves the Redis protocol, not HTTP"
	errTLS    ProtocolError = "this port does not use TLS"
	errQuotes ProtocolError = "unbalanced quotes in request"

	blanks = " \t\r\n"
	// tlsHandshake is the first byte of every TLS connection.
	tlsHandshake = 0x16
)

// parseInline reads a command as a person types it: words on a line. It returns a
// size of zero until the line is whole.
//
// Invariant: no part of an HTTP request or a TLS handshake is taken for a command.
// A web page can make a browser send either to this port, with lines of its choice
// inside. So their beginnings are errors, which end the connection.
func (r *Reader) parseInline(input []byte) (command []string, size int, err error) {
	if input[0] == tlsHandshake {
		return nil, 0, errTLS
	}
	end := bytes.IndexByte(input[r.checked:], '\n')
	if end < 0 {
		r.checked = len(input)
		return nil, 0, nil
	}
	size = r.checked + end + 1
	line := strings.Trim(string(input[:size]), blanks)
	if isHTTP(line) {
		return nil, 0, errHTTP
	}
	for line != "" {
		word, rest, ok := cutWord(line)
		switch {
		case !ok:
			return nil, 0, errQuotes
		case len(command) == r.Limits.Arguments:
			return nil, 0, r.tooLarge()
		}
		command, line = append(command, word), strings.TrimLeft(rest, blanks)
	}
	return command, size, nil
}

// isHTTP recognizes a request line with any method, since SET is a valid one.
func isHTTP(line string) bool {
	first, _, _ := strings.Cut(line, " ")
	last := line[strings.LastIndexByte(line, ' ')+1:]
	return strings.HasPrefix(last, "HTTP/") || strings.EqualFold(first, "POST") || strings.EqualFold(first, "Host:")
}

// cutWord reads a word, which may end in a quoted part.
func cutWord(line string) (word, rest string, ok bool) {
	i := strings.IndexAny(line, blanks+`"'`)
	if i < 0 {
		return line, "", true
	}
	quote := line[i]
	if quote != '"' && quote != '\'' {
		return line[:i], line[i:], true
	}
	text := []byte(line[:i])
	for rest = line[i+1:]; rest != ""; {
		if rest[0] == quote {
			return string(text), rest[1:], len(rest) == 1 || strings.IndexByte(blanks, rest[1]) >= 0
		}
		c, size := unescape(rest, quote)
		text, rest = append(text, c), rest[size:]
	}
	return "", "", false
}

// unescape reads one character between quotes.
func unescape(text string, quote byte) (c byte, size int) {
	if text[0] != '\\' || len(text) == 1 || quote == '\'' && text[1] != '\'' {
		return text[0], 1
	}
	if text[1] == 'x' && len(text) >= 4 {
		if decoded, err := hex.DecodeString(text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}
