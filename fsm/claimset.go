package fsm

import (
	"iter"
	"sort"

	"github.com/tidwall/btree"
)

// claimSet is a set of claims in the order of precedes. Most sets never have a
// second member, and so never allocate. The zero value is empty.
type claimSet struct {
	one  *claim // the only member, while tree is nil
	tree *btree.BTreeG[*claim]
}

func (s *claimSet) add(c *claim) {
	if s.tree == nil {
		if s.one == nil {
			s.one = c
			return
		}
		s.tree = btree.NewBTreeGOptions(precedes, btree.Options{NoLocks: true})
		s.tree.Set(s.one)
		s.one = nil
	}
	s.tree.Set(c)
}

func (s *claimSet) remove(c *claim) {
	if s.tree != nil {
		s.tree.Delete(c)
	} else if s.one == c {
		s.one = nil
	}
}

// put adds or removes c, so that callers can write each rule of membership once.
func (s *claimSet) put(c *claim, member bool) {
	if member {
		s.add(c)
	} else {
		s.remove(c)
	}
}

func (s *claimSet) len() int {
	switch {
	case s.tree != nil:
		return s.tree.Len()
	case s.one != nil:
		return 1
	}
	return 0
}

func (s *claimSet) first() *claim {
	if s.tree == nil {
		return s.one
	}
	c, _ := s.tree.Min()
	return c
}

func (s *claimSet) last() *claim {
	if s.tree == nil {
		return s.one
	}
	c, _ := s.tree.Max()
	return c
}

// anyPrecedes reports whether a member comes before c, which need not be one.
func (s *claimSet) anyPrecedes(c *claim) bool {
	first := s.first()
	return first != nil && precedes(first, c)
}

// lastUpTo returns the last member that does not come after c, or nil.
func (s *claimSet) lastUpTo(c *claim) (found *claim) {
	if s.tree != nil {
		s.tree.Descend(c, func(member *claim) bool {
			found = member
			return false
		})
	} else if s.one != nil && !precedes(c, s.one) {
		found = s.one
	}
	return found
}

// firstFrom returns the first member that does not come before c, or nil.
func (s *claimSet) firstFrom(c *claim) *claim {
	for member := range s.from(c) {
		return member
	}
	return nil
}

// from yields, in order, the members that do not come before start; all of
// them if start is nil. The set must not change meanwhile.
func (s *claimSet) from(start *claim) iter.Seq[*claim] {
	return func(yield func(*claim) bool) {
		switch {
		case s.tree != nil && start != nil:
			s.tree.Ascend(start, yield)
		case s.tree != nil:
			s.tree.Scan(yield)
		case s.one != nil && (start == nil || !precedes(s.one, start)):
			yield(s.one)
		}
	}
}

// rank returns how many members come before the member c.
func (s *claimSet) rank(c *claim) int {
	if s.tree == nil {
		return 0
	}
	return sort.Search(s.tree.Len(), func(i int) bool {
		member, _ := s.tree.GetAt(i)
		return !precedes(member, c)
	})
}
