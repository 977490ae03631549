package service

import (
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/raft"
)

var removeN3 = MemberTask{RemoveMember, api.MemberRequest{Name: "n3"}}

func TestChangeOfMembersIsRetriedOnlyIfItDidNothing(t *testing.T) {
	for _, c := range []struct {
		task  MemberTask
		first error
		want  api.Code
	}{
		{removeN3, raft.ErrNotApplied, ""},
		{removeN3, unavailable(), ""},
		{removeN3, raft.ErrUnknown, api.CodeOutcomeUnknown},
		{removeN3, Refusal(api.CodeUnsafeChange, "no"), api.CodeUnsafeChange},
		{MemberTask{}, raft.ErrUnknown, ""},
	} {
		for _, leader := range []string{self, "n2"} {
			simulate(t, leader, func(t *testing.T, r *rig) {
				var attempts int
				r.members = func(string, MemberTask) (*api.Cluster, error) {
					if attempts++; attempts == 1 {
						return nil, c.first
					}
					return new(api.Cluster), nil
				}
				_, err := r.Members(t.Context(), r.caller, c.task)
				wantCode(t, err, c.want)
			})
		}
	}
}

func TestNewLeaderListsTheMembersAfterAForwardedTransfer(t *testing.T) {
	for next, want := range map[string]api.Code{"n2": "", "": api.CodeOutcomeUnknown} {
		simulate(t, self, func(t *testing.T, r *rig) {
			r.caller.Forwarded = true
			r.members = func(to string, task MemberTask) (*api.Cluster, error) {
				if task.Op == TransferLeadership {
					r.elect(next)
				}
				return &api.Cluster{Leader: to}, nil
			}
			cluster, err := r.Members(t.Context(), r.caller, MemberTask{Op: TransferLeadership})
			if wantCode(t, err, want); err == nil && cluster.Leader != next {
				t.Errorf("got %+v", cluster)
			}
		})
	}
}

func TestTransferThatAnotherNodeKeepsWinningIsRefused(t *testing.T) {
	simulate(t, "n2", func(t *testing.T, r *rig) {
		var attempts int
		r.members = func(string, MemberTask) (*api.Cluster, error) {
			attempts++
			return &api.Cluster{Leader: "n2"}, nil
		}
		_, err := r.Members(t.Context(), r.caller, MemberTask{TransferLeadership, api.MemberRequest{Name: "n3"}})
		if wantCode(t, err, api.CodeUnsafeChange); attempts != maxTransfers {
			t.Errorf("%d attempts", attempts)
		}
	})
}

func TestChangeThatWasMadeIsNeverReportedAsRefused(t *testing.T) {
	simulate(t, self, func(t *testing.T, r *rig) {
		r.members = func(to string, _ MemberTask) (*api.Cluster, error) {
			if to != self {
				return nil, Refusal(api.CodeUnauthenticated, "unknown key")
			}
			r.elect("n2")
			return nil, nil
		}
		_, err := r.Members(t.Context(), r.caller, MemberTask{Op: TransferLeadership})
		wantCode(t, err, api.CodeOutcomeUnknown)
	})
}
