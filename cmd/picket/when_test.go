package main

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/picketlock/picket/internal/testing/must"
)

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 12, 29, 9, 0, 0, 0, must.Get(time.LoadLocation("Europe/Berlin")))
	for want, texts := range map[string][]string{
		"2026-12-29T01:10:00Z": {
			"02:10", "2:10", " 02:10:00\r\n", "2:10 AM", "today 02:10", "2026-12-29 02:10", "2026-12-29T02:10", "2026-12-29  2:10", "\uFEFF01:10 utc", "01:10Z",
			"2026-12-29T01:10:00Z", "2026-12-29T06:40:00+05:30", "2026-12-28 20:10 -0500", "2026-12-29 02:10:00 +01:00", "03:10 UTC+02",
		},
		"2026-12-29T01:10:00.25Z": {"2026-12-29T01:10:00.25Z", "02:10:00,250"},
		"2026-12-28T22:50:00Z":    {"23:50", "11:50pm", "yesterday 23:50"},
		"2026-12-28T23:00:00Z":    {"2026-12-29", "today"},
		"2026-12-29T07:50:00Z":    {"10m ago", "10 minutes ago", "10m", "-10m", "600S AGO"},
		"2026-12-29T08:00:00Z":    {"now", "09:00"},
		"2026-10-25T00:30:00Z":    {"2026-10-25 02:30 +02:00"},
	} {
		for _, text := range texts {
			if got, err := parseTime(text, now, time.Time{}); err != nil || got.UTC().Format(time.RFC3339Nano) != want {
				t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
			}
		}
	}
	for text, want := range map[string]string{
		"": "want a time", "210": "want a time", "10 ago": "want a time", "12/29 02:10": "want a time", "02:10 CST": "want a time", "utc": "want a time",
		"25:00": "no time of day", "14:10pm": "no time of day", "2026-02-30": "no date", "02:10 +99": "no zone",
		"2026-03-29 02:30": "skipped", "2026-10-25 02:30": "came twice",
	} {
		if got, err := parseTime(text, now, time.Time{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want %q", text, got, err, want)
		}
	}
	since := must.Get(parseTime("2026-12-01 23:50", now, time.Time{}))
	if until := must.Get(parseTime("00:10", now, since)); until.Sub(since) != 20*time.Minute {
		t.Errorf("00:10 after %v is %v", since, until)
	}
	if shown := showZonedTime(now); !must.Get(parseTime(shown, now, time.Time{})).Equal(now) {
		t.Errorf("%s is read as another time", shown)
	}
}
