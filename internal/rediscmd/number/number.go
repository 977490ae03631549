// Package number reads and prints floating-point numbers as C does, which is how
// Redis treats scores and Lua treats numbers.
package number

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// Parse reads the whole text as strtod does. A number too large for a float64 is
// an infinity, and sets overflow.
func Parse(text string) (f float64, overflow, ok bool) {
	if strings.Contains(text, "_") {
		return 0, false, false
	}
	if strings.ContainsAny(text, "xX") && !strings.ContainsAny(text, "pP") {
		text += "p0" // Go insists on an exponent in hexadecimal
	}
	f, err := strconv.ParseFloat(text, 64)
	overflow = errors.Is(err, strconv.ErrRange)
	return f, overflow, err == nil || overflow
}

// ParseSteps is the work of Parse, in steps of about one Lua instruction. A long
// text or an extreme exponent can need arbitrary precision, which is far slower.
func ParseSteps(text string) int {
	if len(text) <= 19 && !strings.ContainsAny(text, "eE") {
		return 2
	}
	return 1000 + len(text)
}

// Format prints a number as printf's %.*g does, with 14 or more digits.
func Format(f float64, digits int) string {
	switch {
	case math.IsInf(f, 1):
		return "inf"
	case math.IsInf(f, -1):
		return "-inf"
	case math.IsNaN(f) && math.Signbit(f):
		return "-nan"
	case math.IsNaN(f):
		return "nan"
	case f != 0 && math.Abs(f) < 1e14 && f == math.Trunc(f):
		return strconv.FormatInt(int64(f), 10)
	}
	return strconv.FormatFloat(f, 'g', digits, 64)
}
