package service

import "github.com/picketlock/picket/api"

// Conn is the caller's connection, which a wait keeps open. It lets a front
// bound the connections that waits take up.
type Conn interface {
	// BeginWait is called before a request's first wait, and may refuse it.
	BeginWait() *api.Error
	// EndWait is called after that request's last wait.
	EndWait()
}

// waitSlots counts the waits of one request against the node's limits. It never
// blocks: a wait past a limit is refused.
type waitSlots struct {
	service *Service
	conn    Conn
	inUse   int
}

func (w *waitSlots) acquire() *api.Error {
	s := w.service
	if s.openWaits.Add(1) > s.maxWaits {
		s.openWaits.Add(-1)
		return Overloaded("this node has its limit of open waits (--max-waits)")
	}
	if w.inUse == 0 && w.conn != nil {
		if err := w.conn.BeginWait(); err != nil {
			s.openWaits.Add(-1)
			return err
		}
	}
	w.inUse++
	return nil
}

func (w *waitSlots) release() {
	w.service.openWaits.Add(-1)
	w.inUse--
	if w.inUse == 0 && w.conn != nil {
		w.conn.EndWait()
	}
}
