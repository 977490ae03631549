package faults

import (
	"cmp"
	"slices"

	"github.com/anishathalye/porcupine"
)

// hasOrder reports whether some order of a cell's steps and answers agrees with the
// model and with real time.
//
// It needs no search. The steps have one order, and an answer changes no state. So
// it is never wrong to place an answer as early as it fits, and to take the next
// step only when none does.
func (cl *cell) hasOrder(f *facts) bool {
	var byCall []*porcupine.Operation
	for i := range cl.operations {
		byCall = append(byCall, &cl.operations[i])
	}
	byReturn := slices.Clone(byCall)
	slices.SortFunc(byCall, func(a, b *porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	slices.SortFunc(byReturn, func(a, b *porcupine.Operation) int { return cmp.Compare(a.Return, b.Return) })

	w, placed := &world{}, map[*porcupine.Operation]bool{}
	var open []*porcupine.Operation // began before the first unplaced one returned
	for _, due := range byReturn {
		for len(byCall) > 0 && byCall[0].Call <= due.Return {
			open, byCall = append(open, byCall[0]), byCall[1:]
		}
		for !placed[due] {
			next := slices.IndexFunc(open, func(o *porcupine.Operation) bool {
				answer, ok := o.Input.(*op)
				return ok && w.explains(f, cl.name, answer)
			})
			if next < 0 {
				next = slices.IndexFunc(open, func(o *porcupine.Operation) bool {
					s, ok := o.Input.(*step)
					return ok && s.from.position == w.position
				})
				if next < 0 {
					return false
				}
				w = open[next].Input.(*step).to
			}
			placed[open[next]] = true
			open = slices.Delete(open, next, next+1)
		}
	}
	return true
}
