package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/width"
)

// isTerminalControl reports whether r can move the cursor, start an escape
// sequence or reorder the text around it.
func isTerminalControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

// safeText escapes terminal control characters, so that text stays one plain line.
// All text from users or servers goes through it before it is printed.
func safeText(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if isTerminalControl(r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// printLine prints one line of safe text.
func printLine(w io.Writer, format string, args ...any) error {
	_, err := fmt.Fprintln(w, safeText(fmt.Sprintf(format, args...)))
	return err
}

// printJSON prints v as one line. It also escapes terminal control characters that
// JSON allows unescaped.
func printJSON(w io.Writer, v any) error {
	encoded, err := json.Marshal(v)
	if err != nil {
		return err
	}
	var line strings.Builder
	for _, r := range string(encoded) {
		if isTerminalControl(r) {
			fmt.Fprintf(&line, `\u%04x`, r)
		} else {
			line.WriteRune(r)
		}
	}
	_, err = fmt.Fprintln(w, line.String())
	return err
}

// table aligns rows of safe text. Unlike text/tabwriter, it knows that 订单
// takes four columns.
type table struct {
	rows   [][]string
	widths []int
}

func newTable(headings ...string) *table {
	t := &table{widths: make([]int, len(headings))}
	t.add(headings...)
	return t
}

// add appends a row with one cell for each heading. An empty cell shows as "-".
func (t *table) add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if row[i] = safeText(cell); cell == "" {
			row[i] = "-"
		}
		t.widths[i] = max(t.widths[i], displayWidth(row[i]))
	}
	t.rows = append(t.rows, row)
}

// omitIfEmpty removes a column in which no row has a value. Call it just before print.
func (t *table) omitIfEmpty(heading string) {
	i := slices.Index(t.rows[0], heading)
	if slices.ContainsFunc(t.rows[1:], func(row []string) bool { return row[i] != "-" }) {
		return
	}
	t.widths = slices.Delete(t.widths, i, i+1)
	for n, row := range t.rows {
		t.rows[n] = slices.Delete(row, i, i+1)
	}
}

// print writes the rows added since it was last called. Later rows line up with
// these, unless they are wider.
func (t *table) print(w io.Writer) error {
	var text strings.Builder
	for _, row := range t.rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			text.WriteString(cell + strings.Repeat(" ", t.widths[i]-displayWidth(cell)+2))
		}
		text.WriteString(row[last] + "\n")
	}
	t.rows = nil
	_, err := io.WriteString(w, text.String())
	return err
}

// displayWidth is the width of text on a terminal.
func displayWidth(text string) int {
	n := 0
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

// showTime gives a time to the second, in this machine's zone.
func showTime(t time.Time) string { return t.Local().Format(time.DateTime) }

// showMs gives milliseconds as a duration, with no more digits than people read.
func showMs(ms int64) string {
	d := time.Duration(ms) * time.Millisecond
	switch {
	case d >= time.Minute:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(100 * time.Millisecond)
	}
	return d.String()
}

// showToken leaves the cell of a claim with no token empty.
func showToken(token uint64) string {
	if token == 0 {
		return ""
	}
	return strconv.FormatUint(token, 10)
}
