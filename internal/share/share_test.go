package share

import "testing"

func fill(p *Pool, key string) (taken int) {
	for p.Take(key, 1) {
		taken++
	}
	return taken
}

func TestEachKeyLeavesRoomForTheNext(t *testing.T) {
	p := NewPool(6400)
	if a, b, c := fill(p, "a"), fill(p, "b"), fill(p, "c"); a != 5600 || b != 700 || c != 87 {
		t.Fatalf("three keys got %d, %d and %d", a, b, c)
	}
	p.Return("a", 5600)
	if again := fill(p, "b"); p.Used() != 787+again || again < 4000 {
		t.Fatalf("after a return, b got %d more and %d are used", again, p.Used())
	}
}

func TestWithKeysOffAllCanBeTaken(t *testing.T) {
	if taken := fill(NewPool(100), ""); taken != 100 {
		t.Fatalf("got %d", taken)
	}
}
