package daemon

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestStalledReaderCostsLinesAndNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		w, start := NewLogWriter(pipe), time.Now()
		const lines, size = 3000, 1024
		for i := range lines {
			fmt.Fprintf(w, "%0*d\n", size-1, i)
			synctest.Wait()
		}
		const kept = 1 + maxQueuedBytes/size // one is in the stuck write
		if w.Dropped() != lines-kept || time.Since(start) > 0 {
			t.Errorf("dropped %d lines in %v", w.Dropped(), time.Since(start))
		}
		if w.Close(); time.Since(start) != flushTimeout {
			t.Errorf("Close took %v", time.Since(start))
		}

		time.AfterFunc(time.Minute, func() { pipe.Close() })
		log, _ := io.ReadAll(reader)
		got := strings.Split(strings.TrimSpace(string(log)), "\n")
		if len(got) != kept+1 || !strings.HasSuffix(got[kept-1], fmt.Sprint(kept-1)) || !strings.HasSuffix(got[kept], fmt.Sprint("lines=", lines-kept)) {
			t.Errorf("the reader got %d lines, ending in %q", len(got), got[len(got)-1])
		}
	})
}

func TestLinesForAClosedPipeAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		reader.Close()
		w := NewLogWriter(pipe)
		for range 3 {
			if _, err := fmt.Fprintln(w, "line"); err != nil {
				t.Fatal(err)
			}
		}
		if w.Close(); w.Dropped() != 3 {
			t.Errorf("dropped %d", w.Dropped())
		}
	})
}

func TestLastWordsAfterCloseAreWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		w := NewLogWriter(&out)
		fmt.Fprintln(w, "first")
		w.Close()
		fmt.Fprintln(w, "last")
		if out.String() != "first\nlast\n" {
			t.Errorf("got %q", out.String())
		}
	})
}
