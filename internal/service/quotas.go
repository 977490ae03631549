package service

import (
	"math"

	"golang.org/x/time/rate"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
)

// Every call passes the leader, so the leader alone charges a key's rate. That
// charges a forwarded call once, and makes the rate one for the whole cluster. The
// quota of claims travels in the command, and that of waits is in waits.go.

func pastQuota(quota api.Quota, format string, args ...any) *api.Error {
	err := Refusal(api.CodeOverloaded, format+"; nothing was done, so try again shortly", args...)
	err.Quota = quota
	return err
}

// chargeRate takes a call from the key's rate, unless the call keeps or frees a
// lock. A key may use one second's worth at once.
func (s *Service) chargeRate(key *keys.Key, c *call, cmd *fsm.Command) *api.Error {
	// A change of TTL is a renewal, and begins with a read of its claim.
	if key.Rate == 0 || c.charged || cmd.IsRenewal() || cmd.Op == fsm.OpRelease || cmd.Op == fsm.OpCloseSession || c.Claim != nil {
		return nil
	}
	err := s.takeRate(key)
	c.charged = err == nil
	return err
}

func (s *Service) takeRate(key *keys.Key) *api.Error {
	a := s.accountOf(key.Name)
	if old := a.rate.Load(); old == nil || old.Limit() != rate.Limit(key.Rate) {
		a.rate.CompareAndSwap(old, rate.NewLimiter(rate.Limit(key.Rate), int(math.Ceil(key.Rate))))
	}
	if !a.rate.Load().Allow() {
		return pastQuota(api.QuotaRate, "the key %s is past its quota of %.10g calls a second", key.Name, key.Rate)
	}
	return nil
}
