package main

import (
	"cmp"

	"github.com/picketlock/picket/api"
)

// grant is one holder as people count them: a claim and its re-entries, which
// share a token. It has the strongest mode and the most permits among them.
type grant struct {
	api.Holder
	entries int
}

// groupByToken merges re-entries. Holders are listed in token order.
func groupByToken(holders []api.Holder) (grants []grant) {
	for _, h := range holders {
		if len(grants) == 0 || grants[len(grants)-1].Token != h.Token {
			grants = append(grants, grant{h, 1})
			continue
		}
		g := &grants[len(grants)-1]
		g.entries++
		g.Permits, g.Value = max(g.Permits, h.Permits), cmp.Or(g.Value, h.Value)
		if h.Mode == api.Exclusive {
			g.Mode, g.Limit = h.Mode, h.Limit
		}
	}
	return grants
}

// grantsOf returns a lock's grants, and how many holders its truncated list omits.
func grantsOf(view api.LockView) (grants []grant, omitted int) {
	grants, omitted = groupByToken(view.Holders), max(view.HolderCount-len(view.Holders), 0)
	if len(grants) == 1 && grants[0].Mode == api.Exclusive { // only its own re-entries can hold beside it
		grants[0].entries += omitted
		omitted = 0
	}
	return grants, omitted
}
