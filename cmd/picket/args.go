package main

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
)

// needArgs accepts exactly the named arguments.
func needArgs(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing", names[len(args)])
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}

// trimPasted removes the white space and byte-order mark that a file or a paste can
// leave around an id or a token. Lock names are never trimmed; they are refused.
func trimPasted(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
}

func parseID(text string) (string, error) {
	id := trimPasted(text)
	if id == "" {
		return "", usagef("the id is empty: did the acquire that should have set it fail?")
	}
	return id, nil
}

func parseToken(text string) (uint64, error) {
	token, err := strconv.ParseUint(trimPasted(text), 10, 64)
	if err != nil {
		return 0, usagef("TOKEN must be a whole number, as in PICKET_TOKEN, not %q", text)
	}
	return token, nil
}
