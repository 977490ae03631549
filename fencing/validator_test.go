package fencing_test

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/server"
	"github.com/picketlock/picket/internal/testing/must"
)

func TestValidation(t *testing.T) {
	t.Parallel()
	cluster, err := server.StartCluster(t.Context(), server.ClusterConfig{Nodes: 1, Log: slog.New(slog.DiscardHandler)})
	must.Do(t, err)
	defer cluster.Close()
	picket, err := client.New(client.Config{Endpoints: cluster.Endpoints()})
	must.Do(t, err)
	defer picket.Close()
	acquire := func(lock string, options ...client.Option) (id, token string) {
		grant, err := picket.Acquire(t.Context(), lock, append(options, client.TTL(time.Hour))...)
		must.Do(t, err)
		return grant.ID, strconv.FormatUint(grant.Token, 10)
	}
	var log strings.Builder
	s := newSite(t, fencing.HTTPConfig{Validator: picket, Log: slog.New(slog.NewTextHandler(&log, nil))})

	firstID, first := acquire("a")
	_, foreign := acquire("b")
	s.expect(request("GET", "a", nil, first), 200, "")
	for _, method := range []string{"GET", "PUT"} {
		for _, token := range []string{"9007199254740991", foreign, "1"} {
			s.expect(request(method, "a", nil, token), 409, api.CodeStaleToken)
		}
	}
	s.expect(request("PUT", "a", nil, first), 200, "") // so none of them raised the fence

	_, reader := acquire("c", client.Shared())
	s.expect(request("PUT", "c", nil, reader), 403, api.CodeForbidden)
	s.expect(request("GET", "c", nil, reader), 200, "")
	s.expect(request("PUT", "c", nil, reader), 403, api.CodeForbidden)

	must.Do(t, picket.Release(t.Context(), firstID))
	_, second := acquire("a")
	s.expect(request("GET", "a", nil, second), 200, "")

	cluster.Close()
	s.expect(request("PUT", "a", nil, second), 200, "")
	s.expect(request("PUT", "a", nil, first), 409, api.CodeStaleToken)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s.expect(request("PUT", "b", nil, foreign).WithContext(ctx), 503, api.CodeUnavailable)
	if log.Len() > 0 {
		t.Errorf("logged with nothing amiss, or for a caller that left: %s", &log)
	}
	s.expect(request("PUT", "b", nil, foreign), 503, api.CodeUnavailable)
	if !strings.Contains(log.String(), "ask the cluster") {
		t.Errorf("the log lacks the cause: %q", &log)
	}
}
