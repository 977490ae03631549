package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/picketlock/picket/api"
)

// askAgainAfter is how long a poll waits before it also asks on a new link.
const askAgainAfter = 500 * time.Millisecond

// statusReport is an endpoint's answer to GET /v1/status.
type statusReport struct {
	link    *link
	cluster string     // the id that it named, or empty
	status  api.Status // zero if err is set
	err     error
}

// status asks which cluster the link leads to. A node names it in a header,
// even on a refusal, or in the body if its release has no such header.
func (l *link) status(ctx context.Context) statusReport {
	report := statusReport{link: l}
	r := request{track: leaseTrack, method: http.MethodGet, path: "/v1/status", cluster: &report.cluster}
	report.status, report.err = fetch[api.Status](ctx, l, r)
	if foreign, ok := errors.AsType[*foreignError](report.err); ok && foreign.cluster == "" {
		r.noCluster = true
		report.status, report.err = fetch[api.Status](ctx, l, r)
	}
	switch {
	case detailOf(report.err).Code == api.CodeNotFound:
		report.cluster, report.err = "", fmt.Errorf("%s: %w", l.endpoint.url, errWrongPath)
	case report.err == nil && report.status.Name == "":
		report.cluster, report.err = "", fmt.Errorf("%s answered, but not as Picket does", l.endpoint.url)
	case report.err == nil:
		report.cluster = report.status.Cluster
	}
	return report
}

var errWrongPath = errors.New("the node has no such route: correct the endpoint's path, or have the proxy strip it")

// pollAll asks endpoints for their status, each on fresh
// links. The channel gets one report for each, at the latest when ctx ends. The
// caller must close or use each report's link.
func (r *router) pollAll(ctx context.Context, endpoints []*endpoint) <-chan statusReport {
	reports := make(chan statusReport, len(endpoints))
	for _, ep := range endpoints {
		if !r.spawn(func() { reports <- r.poll(ctx, ep) }) {
			reports <- statusReport{link: r.newLink(ep), err: ErrClosed}
		}
	}
	return reports
}

// poll returns the first report from an endpoint. A silent one is asked again
// on further links, since it may stand for several nodes of which one is frozen.
func (r *router) poll(ctx context.Context, ep *endpoint) (first statusReport) {
	reports := make(chan statusReport)
	asking, stop := context.WithCancel(ctx)
	defer stop()
	for address := ep.firstAddress.Load(); ; address++ {
		l := r.newLinkFrom(ep, address)
		r.spawn(func() {
			select {
			case reports <- l.status(asking):
			case <-asking.Done():
				l.close(errMoved)
			}
		})
		select {
		case first = <-reports:
			if first.err != nil && ctx.Err() != nil {
				first.err = l.silence()
			}
			return first
		case <-ctx.Done():
			return statusReport{link: l, err: l.silence()}
		case <-time.After(askAgainAfter):
		}
	}
}
