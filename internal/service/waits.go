package service

import "github.com/picketlock/picket/api"

// Conn is the caller's connection, which a wait keeps open. It lets a front
// bound the connections that waits take up.
type Conn interface {
	// BeginWait is called before a request's first wait, and may refuse it.
	BeginWait(key string) *api.Error
	// EndWait is called after that request's last wait.
	EndWait()
}

// waitSlots counts the waits of one request against its key's quota and the node's
// limits. It never blocks: a wait past a limit is refused.
//
// A forwarded wait counts on both nodes. The leader's count is therefore the key's
// total in the cluster, but for event streams on followers.
type waitSlots struct {
	service *Service
	caller  *Caller
	key     string // the name under which the slots were taken
	inUse   int
}

func (w *waitSlots) acquire() *api.Error {
	pool, key, conn := w.service.waits, w.caller.key, w.caller.Conn
	w.key = key.Name
	switch taken, past := pool.TakeWithin(key.Name, 1, key.MaxWaits); {
	case past:
		return pastQuota(api.QuotaWaits, "the key %s has its quota of %d open waits", key.Name, key.MaxWaits)
	case !taken && key.Name != "":
		return Overloaded("the key " + key.Name + " has its share of this node's open waits (--max-waits)")
	case !taken:
		return Overloaded("this node has its limit of open waits (--max-waits)")
	}
	if w.inUse == 0 && conn != nil {
		if err := conn.BeginWait(key.Name); err != nil {
			pool.Return(key.Name, 1)
			return err
		}
	}
	w.inUse++
	return nil
}

func (w *waitSlots) release() {
	w.service.waits.Return(w.key, 1)
	w.inUse--
	if conn := w.caller.Conn; w.inUse == 0 && conn != nil {
		conn.EndWait()
	}
}
