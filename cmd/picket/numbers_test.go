package main

import (
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestDurationsAreReadAsMeant(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"30": 30 * time.Second, "010": 10 * time.Second, ".5": 500 * time.Millisecond, "0": 0,
		"30S": 30 * time.Second, "500MS": 500 * time.Millisecond, "5M": 5 * time.Minute, "+5s": 5 * time.Second, "7µs": 7 * time.Microsecond,
		"5min": 5 * time.Minute, "2 Hours": 2 * time.Hour, "1h 30m": 90 * time.Minute, "1hr30mins": 90 * time.Minute,
		"7d": 7 * day, "1w": 7 * day, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour, "\uFEFF10 sec\r\n": 10 * time.Second,
	} {
		if got, err := parseDuration(text); got != want || err != nil {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "s", "d", "-5s", "-1d", "1d-1h", "1,5s", "1.2.3s", "1h30", "1 2s", "5mo", "1y", "1e3", "1:30", "200000d", "100000d100000d"} {
		if got, err := parseDuration(text); err == nil {
			t.Errorf("%q is %v, want a refusal", text, got)
		}
	}
}

// Every number goes in twice: as a flag, and through its variable if it has one.
func TestEveryNumericFlagIsReadAsMeant(t *testing.T) {
	integers := map[string]string{"010": "10", "08": "8", "000": "0", " 12\r": "12", "\uFEFF7": "7", "0x10": "16", "1_0": "10", "0_10": "10"}
	durations := map[string]string{"7d": "168h0m0s", "30S": "30s", "5min": "5m0s"}
	byType := map[string]map[string]string{"time": durations, "duration": durations}
	checked := 0
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			cases := byType[flag.Value.Type()]
			if integerType.MatchString(flag.Value.Type()) {
				cases = integers
			}
			for text, want := range cases {
				checked++
				if err := flag.Value.Set(text); err != nil || flag.Value.String() != want {
					t.Errorf("%s --%s %q is %s, %v; want %s", cmd.CommandPath(), flag.Name, text, flag.Value, err, want)
				}
				for _, variable := range flag.Annotations[envAnnotation] {
					t.Setenv(variable, text)
					_, flag.Changed = flag.Value.Set("99"), false
					if err := applyEnv(cmd.LocalFlags()); err != nil || flag.Value.String() != want {
						t.Errorf("%s=%q is %s, %v; want %s", variable, text, flag.Value, err, want)
					}
				}
			}
		})
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(newRootCommand())
	if checked < 100 {
		t.Errorf("only %d values were checked", checked)
	}
}
