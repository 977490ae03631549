//go:build failpoints

package failpoint

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

var (
	clockRate   = setting{path: os.Getenv("PICKET_CLOCK_SLEW_FILE"), fallback: 1}
	diskDelayMs = setting{path: os.Getenv("PICKET_DISK_DELAY_FILE")}
)

// Reach kills the process, as SIGKILL does, if PICKET_FAILPOINT names this point.
func Reach(name string) {
	if os.Getenv("PICKET_FAILPOINT") != name {
		return
	}
	fmt.Fprintln(os.Stderr, "failpoint reached:", name)
	self, err := os.FindProcess(os.Getpid())
	if err == nil {
		err = self.Kill()
	}
	if err != nil {
		panic(err)
	}
	select {} // until the signal arrives
}

// Slew multiplies an interval by the rate in PICKET_CLOCK_SLEW_FILE.
func Slew(interval time.Duration) time.Duration {
	return time.Duration(float64(interval) * clockRate.get())
}

// DelayWrite sleeps for the milliseconds in PICKET_DISK_DELAY_FILE.
func DelayWrite() {
	time.Sleep(time.Duration(diskDelayMs.get() * float64(time.Millisecond)))
}

// setting is a number in a file, which a test changes while the process runs.
type setting struct {
	path     string
	fallback float64 // applies while the file is missing or holds no number

	mu     sync.Mutex
	value  float64
	readAt time.Time
}

func (s *setting) get() float64 {
	const rereadAfter = 50 * time.Millisecond

	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.readAt) > rereadAfter {
		text, _ := os.ReadFile(s.path) // an error leaves no number
		value, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
		if err != nil {
			value = s.fallback
		}
		s.value, s.readAt = value, time.Now()
	}
	return s.value
}
