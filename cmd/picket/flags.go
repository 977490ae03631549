package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const envAnnotation = "picket-variable"

// bindEnv lets a variable stand in for each named flag, or with no names for
// every flag defined so far: PICKET_DATA_DIR for --data-dir. The command line
// wins, and an empty variable counts as unset.
//
// Flags named lock, id and token are never bound. "picket run" sets those
// variables for its command, which may well be another picket.
func bindEnv(flags *pflag.FlagSet, names ...string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		wanted := len(names) == 0 || slices.Contains(names, flag.Name)
		if !wanted || slices.Contains([]string{"lock", "id", "token"}, flag.Name) || flag.Annotations[envAnnotation] != nil {
			return
		}
		variable := "PICKET_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		_ = flags.SetAnnotation(flag.Name, envAnnotation, []string{variable}) // fails only for an unknown flag
		flag.Usage += " [$" + variable + "]"
	})
}

// applyEnv sets the bound flags that the command line left alone.
func applyEnv(flags *pflag.FlagSet) error {
	var failed error
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, variable := range flag.Annotations[envAnnotation] {
			// A file of variables saved on Windows leaves a CR on each value, or a byte-order mark.
			value := trimPasted(os.Getenv(variable))
			if value == "" || flag.Changed {
				continue
			}
			if err := flags.Set(flag.Name, value); err != nil {
				failed = fmt.Errorf("%s: %w", variable, err)
			}
		}
	})
	return failed
}
