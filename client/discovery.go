package client

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/clock"
)

const (
	// The members are read every tenth of the TTL, within these bounds, and
	// every idleRefresh while the client holds and awaits nothing.
	minRefresh  = time.Second
	maxRefresh  = 10 * time.Second
	idleRefresh = 30 * time.Second
	// recountGap is the least time between two polls of all configured endpoints.
	recountGap = 200 * time.Millisecond
)

// discovery follows the cluster's members, and notices when most configured
// endpoints have come to name another cluster. One goroutine uses it.
type discovery struct {
	*router
	// confirmed says that a majority has named the adopted id, or that it is
	// pinned. Until then, endpoints that were down may yet outvote it.
	confirmed bool
	// outvoted says that a majority named another id in the last poll.
	outvoted bool

	original []api.Member       // the members when the client first looked
	aliases  map[[2]string]bool // by endpoint and member address: whether they are one
}

// followCluster runs until the router closes.
func (r *router) followCluster(first tally) {
	d := &discovery{router: r, confirmed: r.cfg.Cluster != "", aliases: map[[2]string]bool{}}
	d.count(first)
	interval := min(max(r.cfg.TTL/10, minRefresh), maxRefresh)
	for refreshed := r.now(); clock.Sleep(r.ctx, recountGap); {
		recount := d.outvoted
		if !recount {
			select {
			case <-r.foreignReply:
				recount = true
			case <-time.After(interval - recountGap):
			case <-r.ctx.Done():
				return
			}
		}
		if !recount && r.open.Load() == 0 && !r.client.hasLeases() && r.now()-refreshed < idleRefresh {
			continue
		}
		if !recount {
			d.refresh()
			refreshed = r.now()
		}
		if recount || !d.confirmed {
			d.recount()
		}
	}
}

// refresh reads the members through the link in use.
func (d *discovery) refresh() {
	ctx, cancel := context.WithTimeout(d.ctx, minRefresh)
	defer cancel()
	report := d.current.Load().status(ctx)
	d.noteReport(report)
	if d.learnMembers(report); !report.status.Ready && !denied(detailOf(report.err)) {
		d.refreshElsewhere()
	}
}

// refreshElsewhere reads the members from any known endpoint. The link in use
// may lead to a node that was removed, and only a call would cause a failover.
func (d *discovery) refreshElsewhere() {
	ctx, cancel := context.WithTimeout(d.ctx, minRefresh)
	defer cancel()
	known := *d.endpoints.Load()
	incoming := d.pollAll(ctx, known)
	for range known {
		report := <-incoming
		report.link.close(errMoved)
		d.noteReport(report)
		d.learnMembers(report)
	}
}

// recount polls every configured endpoint.
func (d *discovery) recount() {
	ctx, cancel := context.WithTimeout(d.ctx, adoptAfter)
	defer cancel()
	incoming := d.pollAll(ctx, d.configured)
	var reports tally
	for range d.configured {
		report := <-incoming
		d.noteReport(report)
		reports = append(reports, report)
		if id := d.majority(reports); id != "" && id != d.clusterID() {
			cancel() // a silent endpoint must not slow the change
		}
	}
	d.count(reports)
	d.closeUnused(reports)
}

// count acts on one poll of the configured endpoints.
func (d *discovery) count(t tally) {
	select {
	case <-d.foreignReply: // this poll's own signal
	default:
	}
	id := d.majority(t)
	d.outvoted = id != "" && id != d.clusterID() && d.cfg.Cluster == ""
	if d.outvoted && 2*t.count(func(r statusReport) bool { return r.cluster == id && r.link.endpoint.steadilyNames(id) }) > len(d.configured) {
		d.changeCluster(id, t)
	}
	d.confirmed = d.confirmed || id == d.clusterID()
	for _, report := range t {
		d.learnMembers(report)
	}
}

func (d *discovery) changeCluster(id string, t tally) {
	why := fmt.Sprintf("most endpoints now belong to cluster %s, not to %s", id, d.clusterID())
	d.client.leaveCluster(why, func() { d.cluster.Store(&id) })
	for _, ep := range d.configured {
		ep.forgetCluster()
	}
	d.endpoints.Store(&d.configured)
	d.original, d.outvoted = nil, false
	d.moveToBest(t)
	d.warn(fmt.Errorf("%s; the client has given up its locks, and uses the new cluster", why))
}

// learnMembers makes the members' addresses endpoints to fail over to.
//
// If no configured endpoint is a member's own address, the user chose a proxy,
// and the client does not bypass it to the members that it had from the start.
// It still learns those that join, which the proxy may never hear of.
func (d *discovery) learnMembers(report statusReport) {
	if report.cluster != d.clusterID() || !report.status.Ready {
		return
	}
	members, through := report.status.Members, report.link.endpoint
	if d.original == nil {
		d.original = members
	}
	if address := ownAddress(&report.status); through.member == "" && d.sameAddress(through, address) {
		through.direct.Store(true)
	}
	direct := slices.ContainsFunc(d.configured, func(ep *endpoint) bool { return ep.direct.Load() })
	base, _ := url.Parse(through.url) // it has been parsed before
	known, next := *d.endpoints.Load(), slices.Clone(d.configured)
	for _, m := range members {
		address, err := parseEndpoint(base.Scheme+"://"+m.Address, false)
		configured := slices.ContainsFunc(d.configured, func(ep *endpoint) bool { return ep.url == address || d.aliases[[2]string{ep.url, m.Address}] })
		original := slices.ContainsFunc(d.original, func(o api.Member) bool { return o.Address == m.Address })
		if err != nil || configured || original && !direct {
			continue
		}
		ep := &endpoint{url: address, member: m.Name}
		ep.direct.Store(true)
		if i := slices.IndexFunc(known, func(old *endpoint) bool { return old.url == address && old.member == m.Name }); i >= 0 {
			ep = known[i]
		}
		next = append(next, ep)
	}
	d.endpoints.Store(&next)
}

// ownAddress returns the address at which a node's peers reach it, or "".
func ownAddress(status *api.Status) string {
	for _, m := range status.Members {
		if m.Name == status.Name {
			return m.Address
		}
	}
	return ""
}

// noteIfDirect is the part of sameAddress that needs no name server.
func noteIfDirect(report statusReport) {
	ep, address := report.link.endpoint, ownAddress(&report.status)
	if ep.url == "http://"+address || ep.url == "https://"+address {
		ep.direct.Store(true)
	}
}

// sameAddress reports whether an endpoint is a member's address, perhaps under
// another name. It looks each pair up once.
func (d *discovery) sameAddress(ep *endpoint, address string) bool {
	pair := [2]string{ep.url, address}
	if same, ok := d.aliases[pair]; ok {
		return same
	}
	u, _ := url.Parse(ep.url) // it has been parsed before
	host, port, err := net.SplitHostPort(address)
	same := err == nil && u.Path == "" && port == cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	if same && host != u.Hostname() {
		ctx, cancel := context.WithTimeout(d.ctx, minRefresh)
		defer cancel()
		// A name that does not resolve here has no addresses in common with another.
		ours, _ := d.resolve(ctx, u.Hostname())
		theirs, _ := d.resolve(ctx, host)
		same = slices.ContainsFunc(ours, func(ip netip.Addr) bool { return slices.Contains(theirs, ip) })
	}
	d.aliases[pair] = same
	return same
}
