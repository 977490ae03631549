//go:build slow

package main

import "testing"

func TestSlowEveryFloodRuns(t *testing.T) {
	results := runSmall(t, "floods --flood 400ms").Floods.Result
	if len(results) < 2 {
		t.Fatalf("got %+v", results)
	}
	for _, r := range results {
		if r.Renewals == 0 || r.Sent == 0 || r.Lost != 0 {
			t.Errorf("got %+v", r)
		}
	}
}
