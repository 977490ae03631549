package service

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestNoticesAreLimitedByKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		n := newNotices(slog.New(slog.NewTextHandler(&out, nil)))
		wantCount := func(text string, want int) {
			t.Helper()
			if got := strings.Count(out.String(), text); got != want {
				t.Errorf("%s appears %d times, want %d, in:\n%s", text, got, want, &out)
			}
		}
		for range 1000 {
			n.unknownKeys.log("flood")
		}
		n.revokes.log("revoke")
		n.flush(false)
		wantCount("msg=flood", 10)
		wantCount("msg=revoke", 1)
		wantCount("left out", 0)

		time.Sleep(noticePeriod)
		n.flush(false)
		n.unknownKeys.log("flood")
		n.flush(true)
		wantCount("left out", 1)
		wantCount("lines=990", 1)
		wantCount("msg=flood", 11)
	})
}

func TestSeriesByKeyAreBounded(t *testing.T) {
	var calls keyCalls
	for i := range 3 * maxCallSeries {
		calls.count(callSeries{fmt.Sprint("key", i), "acquire", "ok"})
	}
	all := calls.all()
	if rest := all[callSeries{otherKeys, "acquire", "ok"}]; len(all) != maxCallSeries+1 || rest.Load() != 2*maxCallSeries {
		t.Errorf("there are %d series, and the rest count %d", len(all), rest.Load())
	}
}
