// Package share divides a limited resource among API keys.
//
// No part is reserved for a key, so one busy key can use most of the resource. But
// a key may hold at most Ratio times what it leaves free: alone it gets seven
// eighths, the next key seven eighths of the rest, and so on. Something is
// therefore always left for a key that holds nothing yet.
//
// The empty key stands for every caller while keys are off. It may take all.
package share

import "sync"

// Ratio is how many times the free amount a key may hold.
const Ratio = 7

// Allows reports whether a key that holds own, out of a used total, may take more.
func Allows(key string, own, total, more, limit int) bool {
	free := limit - total - more
	return free >= 0 && (key == "" || own == 0 || own+more <= Ratio*free)
}

// Pool counts what each key holds of one resource. It never blocks, and is safe
// for concurrent use.
type Pool struct {
	limit int

	mu    sync.Mutex
	total int
	held  map[string]int
}

// NewPool returns a pool of limit units.
func NewPool(limit int) *Pool { return &Pool{limit: limit, held: map[string]int{}} }

// Take reports whether the key got n more units.
func (p *Pool) Take(key string, n int) bool {
	taken, _ := p.TakeWithin(key, n, 0)
	return taken
}

// TakeWithin is Take for a key that may hold at most quota units, if that is not zero.
func (p *Pool) TakeWithin(key string, n, quota int) (taken, pastQuota bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	own := p.held[key]
	if quota > 0 && own+n > quota {
		return false, true
	}
	if !Allows(key, own, p.total, n, p.limit) {
		return false, false
	}
	p.held[key], p.total = own+n, p.total+n
	return true, false
}

// Return gives back units that the key took.
func (p *Pool) Return(key string, n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.total -= n
	if p.held[key] -= n; p.held[key] == 0 {
		delete(p.held, key)
	}
}

// Used returns the units that all keys hold.
func (p *Pool) Used() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.total
}

// Limit returns the pool's size.
func (p *Pool) Limit() int { return p.limit }
