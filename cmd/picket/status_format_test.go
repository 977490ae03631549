package main

import (
	"testing"

	"github.com/picketlock/picket/api"
)

// A follower of the older release drops the formats from the leader's list, so
// their absence says nothing about the leader's release.
func TestFormatsMissingFromTheLeadersListComeFromTheEndpoints(t *testing.T) {
	reports := func(maxFormats map[string]int) (nodes []nodeReport) {
		for name, format := range maxFormats {
			nodes = append(nodes, nodeReport{Status: &api.Status{Name: name, MaxFormat: format}})
		}
		return nodes
	}
	for _, c := range []struct {
		name  string
		nodes []nodeReport
		want  string
	}{
		{"a new leader", reports(map[string]int{"n1": 2, "n2": 0}), "n2 (reads only format 1)"},
		{"an old leader", reports(map[string]int{"n1": 0, "n2": 2}), "n1 (reads only format 1)"},
		{"a leader that was not asked", reports(map[string]int{"n2": 0}), "n1 (format unknown), n2 (reads only format 1)"},
	} {
		cluster := api.Cluster{Leader: "n1", Members: []api.MemberHealth{
			{Member: api.Member{Name: "n1", Voter: true}, Reachable: true},
			{Member: api.Member{Name: "n2", Voter: true}, Reachable: true},
		}}
		completeFormats(&cluster, c.nodes)
		if got, want := describeFormat(cluster), "Format 1. The switch to format 2 waits for "+c.want+"."; got != want {
			t.Errorf("with %s: got %q, want %q", c.name, got, want)
		}
	}
}
