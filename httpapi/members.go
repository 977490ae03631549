package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/gorilla/mux"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/raft"
)

const maxTransfers = 3

// leaderTask is work on the members, which only the leader can do.
type leaderTask struct {
	message
	// change is nil for a task that only reads.
	change func(context.Context) error
}

var listing = leaderTask{message: message{method: http.MethodGet, path: "/v1/members"}}

func (s *Server) listMembers(r *request) *api.Error {
	if err := fromQuery(s, r, new(struct{})); err != nil {
		return err
	}
	return s.serveTask(r, listing)
}

func (s *Server) addMember(r *request) *api.Error {
	var m api.MemberRequest
	if err := cmp.Or(requireClusterAdmin(r.key), fromBody(s, r, &m)); err != nil {
		return err
	}
	if err := raft.CheckName(m.Name); err != nil {
		return invalid("name", err.Error())
	}
	if err := raft.CheckAddress(m.Address); err != nil {
		return invalid("address", err.Error())
	}
	return s.serveTask(r, leaderTask{message{r.Method, r.URL.EscapedPath(), m}, func(ctx context.Context) error {
		return s.node.AddMember(ctx, raft.Peer(m))
	}})
}

func (s *Server) removeMember(r *request) *api.Error {
	if err := cmp.Or(requireClusterAdmin(r.key), fromOptionalBody(s, r, new(struct{}))); err != nil {
		return err
	}
	return s.serveTask(r, leaderTask{message{r.Method, r.URL.EscapedPath(), nil}, func(ctx context.Context) error {
		return s.node.RemoveMember(ctx, mux.Vars(r.Request)["name"])
	}})
}

func (s *Server) transferLeadership(r *request) *api.Error {
	var to struct {
		Name string `json:"name,omitempty"`
	}
	if err := cmp.Or(requireClusterAdmin(r.key), fromOptionalBody(s, r, &to)); err != nil {
		return err
	}
	task := leaderTask{message{r.Method, r.URL.EscapedPath(), to}, func(ctx context.Context) error {
		return s.node.MoveLeader(ctx, to.Name)
	}}
	// A hand-over is an election, which another node can win.
	for try := 1; ; try++ {
		cluster, err := s.runTask(r, task)
		if err != nil || to.Name == "" || cluster.Leader == to.Name || r.forwarded() {
			return s.answerTask(r, cluster, err)
		}
		if try == maxTransfers {
			return refusal(api.CodeUnsafeChange, "%s won the election in place of %s, which may be overloaded; see picket status", cluster.Leader, to.Name)
		}
	}
}

func (s *Server) serveTask(r *request, task leaderTask) *api.Error {
	cluster, err := s.runTask(r, task)
	return s.answerTask(r, cluster, err)
}

func (s *Server) answerTask(r *request, cluster *api.Cluster, err *api.Error) *api.Error {
	if s.setLeaderHeader(r.w); err == nil {
		writeJSON(r.w, http.StatusOK, cluster)
	}
	return err
}

// runTask returns the members as the leader sees them after the task. A change
// has no id, so it is sent again only if it surely did nothing.
func (s *Server) runTask(r *request, task leaderTask) (*api.Cluster, *api.Error) {
	changed := false
	for giveUp := time.Now().Add(noLeaderTimeout); ; {
		view := s.node.View()
		var cluster *api.Cluster
		err := raft.ErrNotApplied
		switch {
		case view.Local() && task.change != nil:
			if err = task.change(r.Context()); err == nil {
				task, changed, giveUp = listing, true, time.Now().Add(noLeaderTimeout)
				continue
			}
		case view.Local():
			cluster, err = s.node.Health()
		case view.Leader.Name != "" && (changed || !r.forwarded()):
			cluster, err = s.forwardTask(view, r, task)
		}
		refused, isRefusal := errors.AsType[*api.Error](err)
		switch {
		case err == nil:
			return cluster, nil
		case isRefusal && refused.Code != api.CodeUnavailable:
			return nil, refused
		case errors.Is(err, raft.ErrUnknown) && task.change != nil:
			return nil, changeUnknown()
		case (changed || !r.forwarded()) && awaitRetry(r.Context(), view, giveUp):
		case changed:
			return nil, changeUnknown()
		default:
			return nil, unavailable()
		}
	}
}

func changeUnknown() *api.Error {
	return refusal(api.CodeOutcomeUnknown, "the leader was lost during the change; list the members to see whether it was made")
}

func (s *Server) forwardTask(view *raft.View, r *request, task leaderTask) (*api.Cluster, error) {
	ctx, cancel := untilViewEnds(r.Context(), view)
	defer cancel()
	via := s.relay.to(view)
	if task.change != nil {
		// The change may itself move the lead, so its answer must outlast the view.
		ctx, cancel = context.WithCancel(r.Context())
		defer cancel()
		via = s.relay.newTransport(ctx, view.Leader)
	}
	resp, sent := s.askLeader(ctx, via, view.Leader, r, task.message)
	if resp == nil && !sent {
		return nil, raft.ErrNotApplied
	}
	if resp == nil {
		return nil, raft.ErrUnknown
	}
	defer resp.Body.Close()
	var cluster api.Cluster
	if resp.StatusCode != http.StatusOK {
		if err := decodeRefusal(resp); err != nil {
			return nil, err
		}
	} else if json.NewDecoder(resp.Body).Decode(&cluster) == nil {
		return &cluster, nil
	}
	return nil, raft.ErrUnknown
}
