//go:build failpoints

package failpoint

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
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

// Slew multiplies an interval by the rate in PICKET_CLOCK_SLEW_FILE. The rate
// is 1 while that file is missing or holds no number.
func Slew(interval time.Duration) time.Duration {
	path := os.Getenv("PICKET_CLOCK_SLEW_FILE")
	if path == "" {
		return interval
	}
	text, _ := os.ReadFile(path) // an error leaves no number
	rate, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	if err != nil {
		return interval
	}
	return time.Duration(float64(interval) * rate)
}
