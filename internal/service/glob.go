package service

import "strings"

// literalPrefix returns text with which every match of a pattern begins.
func literalPrefix(pattern string) string {
	if i := strings.IndexAny(pattern, `*?[\`); i >= 0 {
		return pattern[:i]
	}
	return pattern
}

// matchGlob matches as Redis does: *, ?, [a-z], [^a] and \ work on bytes, and no
// pattern is malformed. It backtracks only to the last star, so it takes at most
// len(pattern) steps for each byte of text.
func matchGlob(pattern, text string) bool {
	p, t, afterStar, resume := 0, 0, -1, 0
	for t < len(text) {
		if p < len(pattern) && pattern[p] == '*' {
			p++
			afterStar, resume = p, t
			continue
		}
		if width, ok := matchByte(pattern[p:], text[t]); ok {
			p, t = p+width, t+1
			continue
		}
		if afterStar < 0 {
			return false
		}
		resume++
		p, t = afterStar, resume
	}
	return strings.Trim(pattern[p:], "*") == ""
}

// matchByte matches the first element of a pattern, and returns that element's length.
func matchByte(pattern string, b byte) (width int, ok bool) {
	switch {
	case pattern == "":
		return 0, false
	case pattern[0] == '[':
		return matchClass(pattern, b)
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, pattern[1] == b
	}
	return 1, pattern[0] == '?' || pattern[0] == b
}

func matchClass(pattern string, b byte) (width int, ok bool) {
	i, negated := 1, strings.HasPrefix(pattern, "[^")
	if negated {
		i++
	}
	for ; i < len(pattern) && pattern[i] != ']'; i++ {
		low, high := pattern[i], pattern[i]
		if low == '\\' && i+1 < len(pattern) {
			i++
			low, high = pattern[i], pattern[i]
		} else if i+2 < len(pattern) && pattern[i+1] == '-' {
			i += 2
			high = pattern[i]
		}
		ok = ok || min(low, high) <= b && b <= max(low, high)
	}
	return min(i+1, len(pattern)), ok != negated
}
