package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

const timeHelp = `A TIME is a time of day (02:10, 02:10:30), a date with or without one
(2026-12-29 02:10, yesterday 02:10), RFC 3339, or a length of time (10m ago).
It is in this machine's zone, or that of $TZ, unless it ends in UTC, Z or an
offset such as +01:00. A time of day alone means the last time that it came.`

var (
	errNotTime = errors.New("want a time such as 02:10, 2026-12-29 02:10, 2026-12-29T02:10:00Z or 10m ago")

	// calendarTime has the groups date, time of day, am or pm, and zone.
	calendarTime = regexp.MustCompile(`^(\d{4}-\d\d?-\d\d?|today|yesterday)?[ t]?(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)? ?([ap]m)? ?(z|utc|gmt|(?:utc|gmt)? ?\(?[+-]\d\d(?::?\d\d)?\)?)?$`)
)

// parseTime reads a time as people type it. now gives the default zone. A time of
// day alone is the last such time up to now or, if after is not zero, the first
// from then on.
func parseTime(text string, now, after time.Time) (time.Time, error) {
	text = strings.Join(strings.Fields(strings.ToLower(trimPasted(text))), " ")
	if text == "now" {
		return now, nil
	}
	parts := calendarTime.FindStringSubmatch(text)
	if parts == nil || parts[1]+parts[2] == "" {
		return parseAgo(text, now)
	}
	zone, err := parseZone(parts[4], now.Location())
	if err != nil {
		return time.Time{}, err
	}
	clock, err := parseClock(parts[2], parts[3])
	if err != nil {
		return time.Time{}, err
	}
	on := func(day time.Time, offset int) time.Time {
		return time.Date(day.Year(), day.Month(), day.Day()+offset, clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), zone)
	}
	t := on(now.In(zone), 0)
	switch date := parts[1]; {
	case date == "" && !after.IsZero():
		if t = on(after.In(zone), 0); t.Before(after) {
			t = on(after.In(zone), 1)
		}
	case date == "yesterday", date == "" && t.After(now):
		t = on(now.In(zone), -1)
	case date != "" && date != "today":
		day, err := time.Parse("2006-1-2", date)
		if err != nil {
			return time.Time{}, fmt.Errorf("there is no date %s", date)
		}
		t = on(day, 0)
	}
	return t, checkClockChange(t, clock)
}

func parseAgo(text string, now time.Time) (time.Time, error) {
	length := strings.TrimPrefix(strings.TrimSuffix(text, "ago"), "-")
	// A bare number could be seconds, an hour of the day or a Unix time.
	if ago, err := parseDuration(length); err == nil && strings.Trim(length, "0123456789. ") != "" {
		return now.Add(-ago), nil
	}
	return time.Time{}, errNotTime
}

func parseZone(text string, local *time.Location) (*time.Location, error) {
	if text == "" {
		return local, nil
	}
	digits := strings.NewReplacer("utc", "", "gmt", "", "z", "", ":", "", " ", "", "(", "", ")", "").Replace(text)
	if digits == "" {
		return time.UTC, nil
	}
	t, err := time.Parse("-0700", (digits + "00")[:5])
	if err != nil {
		return nil, fmt.Errorf("there is no zone %s", text)
	}
	_, offset := t.Zone()
	return time.FixedZone("", offset), nil
}

func parseClock(text, half string) (time.Time, error) {
	if text+half == "" {
		return time.Time{}, nil
	}
	layout := "15:04"
	if half != "" {
		layout = "3:04"
	}
	if strings.Count(text, ":") == 2 {
		layout += ":05"
	}
	if half != "" {
		layout += "pm"
	}
	clock, err := time.Parse(layout, text+half)
	if err != nil {
		return clock, fmt.Errorf("there is no time of day %s", text+half)
	}
	return clock, nil
}

// checkClockChange refuses a local time that a change to or from summer time
// skipped, or that came twice.
func checkClockChange(t, clock time.Time) error {
	const wall = "2006-01-02 15:04"
	if t.Hour() != clock.Hour() || t.Minute() != clock.Minute() {
		return fmt.Errorf("the clocks skipped %s on that day: give the time in UTC", clock.Format("15:04"))
	}
	for _, shift := range []time.Duration{-time.Hour, -30 * time.Minute, 30 * time.Minute, time.Hour} {
		if other := t.Add(shift); other.Format(wall) == t.Format(wall) {
			return fmt.Errorf("%s came twice, because the clocks went back: add %s or %s", t.Format(wall), t.Format("-07:00"), other.Format("-07:00"))
		}
	}
	return nil
}

// showZonedTime is showTime with the zone, in a form that parseTime reads.
func showZonedTime(t time.Time) string {
	if _, offset := t.Local().Zone(); offset == 0 {
		return showTime(t) + " UTC"
	}
	return showTime(t) + t.Local().Format(" -07:00")
}
