package main

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// duration is a flag that takes what parseDuration does.
type duration time.Duration

// durationVar is flags.DurationVar for a duration.
func durationVar(flags *pflag.FlagSet, p *time.Duration, name string, value time.Duration, usage string) {
	*p = value
	flags.Var((*duration)(p), name, usage)
}

func (d *duration) Set(text string) error {
	parsed, err := parseDuration(text)
	if err == nil {
		*d = duration(parsed)
	}
	return err
}

func (d *duration) String() string {
	if *d == 0 {
		return "0" // which pflag leaves out of the help
	}
	return time.Duration(*d).String()
}

func (*duration) Type() string { return "time" }

var (
	errNotDuration  = errors.New("want a time such as 500ms, 30s, 5m, 2h or 7d, or a number of seconds")
	errLongDuration = errors.New("the time is too long")

	durationTerm = regexp.MustCompile(`^([0-9.]+)\s*(\pL+)\s*`)
)

// parseDuration reads what time.ParseDuration does, and also bare seconds, days,
// weeks, longer unit names, upper case and spaces. It refuses a negative time.
func parseDuration(text string) (total time.Duration, err error) {
	text = strings.ToLower(trimPasted(text))
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	if parsed, err := time.ParseDuration(text); err == nil && parsed >= 0 {
		return parsed, nil
	}
	for text != "" {
		term := durationTerm.FindStringSubmatch(text)
		if term == nil {
			return 0, errNotDuration
		}
		unit, factor := goUnit(term[2])
		part, err := time.ParseDuration(term[1] + unit)
		if err != nil {
			return 0, errNotDuration
		}
		if part > (math.MaxInt64-total)/factor {
			return 0, errLongDuration
		}
		total += part * factor
		text = text[len(term[0]):]
	}
	return total, nil
}

// goUnit expresses a unit as a multiple of one that time.ParseDuration may know.
func goUnit(name string) (unit string, factor time.Duration) {
	switch name {
	case "msec", "msecs", "millis", "millisecond", "milliseconds":
		return "ms", 1
	case "sec", "secs", "second", "seconds":
		return "s", 1
	case "min", "mins", "minute", "minutes":
		return "m", 1
	case "hr", "hrs", "hour", "hours":
		return "h", 1
	case "d", "day", "days":
		return "h", 24
	case "w", "week", "weeks":
		return "h", 7 * 24
	}
	return name, 1
}

// decimal wraps one of pflag's integer flags, which would read 010 as octal.
type decimal struct{ pflag.Value }

var leadingZeros = regexp.MustCompile(`^([+-]?)0[0_]*([0-9])`)

func (d decimal) Set(text string) error {
	err := d.Value.Set(leadingZeros.ReplaceAllString(trimPasted(text), "$1$2"))
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return errors.New("the number is out of range")
	case strings.HasPrefix(d.Type(), "uint"):
		return errors.New("want a whole number, 0 or more")
	}
	return errors.New("want a whole number")
}

var integerType = regexp.MustCompile(`^u?int\d*$`)

// useDecimalFlags wraps every integer flag of cmd and its subcommands, so that a
// new flag cannot be forgotten.
func useDecimalFlags(cmd *cobra.Command) {
	wrap := func(flag *pflag.Flag) {
		if integerType.MatchString(flag.Value.Type()) {
			flag.Value = decimal{flag.Value}
		}
	}
	cmd.Flags().VisitAll(wrap)
	cmd.PersistentFlags().VisitAll(wrap)
	for _, sub := range cmd.Commands() {
		useDecimalFlags(sub)
	}
}
