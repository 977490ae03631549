package main

import (
	"fmt"
	"strings"

	"github.com/picketlock/picket/api"
)

// completeFormats fills in missing formats from the endpoints' own reports. The
// release before format 2 omits them as the leader, and also drops them when it
// forwards a newer leader's reply.
func completeFormats(cluster *api.Cluster, nodes []nodeReport) {
	cluster.Format = max(cluster.Format, 1)
	for i := range cluster.Members {
		m := &cluster.Members[i]
		for _, n := range nodes {
			if m.MaxFormat == 0 && n.Status != nil && n.Status.Name == m.Name {
				m.MaxFormat = max(n.Status.MaxFormat, 1)
			}
		}
	}
}

// describeFormat gives the cluster's format, and the members that hold back the
// switch to a higher one or cannot read this one.
func describeFormat(cluster api.Cluster) string {
	next := 2 // the first format to which a cluster can switch
	for _, m := range cluster.Members {
		next = max(next, m.MaxFormat)
	}
	switching := next > cluster.Format
	var names []string
	for _, m := range cluster.Members {
		switch {
		case m.MaxFormat > 0 && m.MaxFormat < max(next, cluster.Format):
			names = append(names, fmt.Sprintf("%s (reads only format %d)", m.Name, m.MaxFormat))
		case !switching:
		case !m.Reachable:
			names = append(names, m.Name+" (unreachable)")
		case !m.Voter:
			names = append(names, m.Name+" (joining)")
		case m.MaxFormat == 0:
			names = append(names, m.Name+" (format unknown)")
		}
	}
	list := strings.Join(names, ", ")
	switch {
	case switching && list != "":
		return fmt.Sprintf("Format %d. The switch to format %d waits for %s.", cluster.Format, next, list)
	case switching:
		return fmt.Sprintf("Format %d. The switch to format %d follows once every member is ready.", cluster.Format, next)
	case list != "":
		return fmt.Sprintf("Format %d. Run the newer release on %s.", cluster.Format, list)
	}
	return fmt.Sprintf("Format %d.", cluster.Format)
}
