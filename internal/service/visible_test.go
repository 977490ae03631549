package service

import (
	"slices"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
)

func TestVisiblePrefixes(t *testing.T) {
	key := &keys.Key{Prefixes: []string{"shop/eu/", "cron/", "shop/", "shop/eu/"}}
	for prefix, want := range map[string][]string{
		"":        {"cron/", "shop/"},
		"s":       {"shop/"},
		"shop/eu": {"shop/eu"},
		"deploy":  nil,
	} {
		if got := visiblePrefixes(key, prefix); !slices.Equal(got, want) {
			t.Errorf("under %q: got %q, want %q", prefix, got, want)
		}
	}
}

func TestHiddenLocksStayOutOfEventsAndCycles(t *testing.T) {
	key := &keys.Key{Prefixes: []string{"shop/"}}
	stored := []string{"hr/pay", "shop/1"}
	if e := (api.Event{Locks: stored}); !visibleEvent(key, "", &e) || !slices.Equal(e.Locks, stored[1:]) || stored[0] != "hr/pay" {
		t.Errorf("the event shows %q, and the history now has %q", e.Locks, stored)
	}
	if visibleEvent(key, "hr/", &api.Event{Locks: stored}) {
		t.Error("a prefix finds an event by a hidden lock")
	}
	err := visibleDeadlock(key, &api.Error{Cycle: []api.CycleStep{{Owner: "a", WaitsFor: "shop/1"}, {Owner: "payroll", WaitsFor: "hr/pay"}}})
	if !strings.Contains(err.Message, "a waits for shop/1") || strings.Contains(err.Message, "pay") || err.Cycle[1] != (api.CycleStep{}) {
		t.Errorf("the deadlock is %+v", err)
	}
}
