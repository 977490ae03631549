package main

import (
	"testing"

	"github.com/picketlock/picket/api"
)

func TestRefusalsUseTheUnitsOfFlags(t *testing.T) {
	for want, request := range map[string]api.AcquireRequest{
		"--ttl must be from 500ms to 168h0m0s, not 192h0m0s":       {TTLMs: new(int64(8 * 24 * 3_600_000))},
		"--ttl must be from 500ms to 168h0m0s, not 100ms":          {TTLMs: new(int64(100))},
		"--priority must be from -1000000 to 1000000, not 2000000": {Priority: 2_000_000},
	} {
		request.Lock = "a"
		if got := inFlagTerms((&api.Call{Acquire: &request}).Check()).Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
