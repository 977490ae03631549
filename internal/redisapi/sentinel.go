package redisapi

import (
	"crypto/sha256"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/service"
)

const (
	switchMaster = "+switch-master"
	// masterWait is how long a question waits for a new node to learn of a leader.
	masterWait = 3 * time.Second

	maxMasterNames = 64
	maxMasterName  = 128
)

var (
	// sentinelChannels are those that clients listen to on a Sentinel. The front keeps
	// them from the service, so any key may listen, and no PUBLISH can send clients,
	// with their passwords, to another address.
	sentinelChannels = []string{switchMaster, "+replica-reconf-done", "+slave-reconf-done"}
	// listedMasters answer SENTINEL MASTERS, the one question that gives no name.
	listedMasters = []string{"mymaster", "picket"}
)

// sentinel answers as if the cluster were a master with no replicas, under any name,
// and every node its Sentinel.
func (c *conn) sentinel(args []string) resp.Value {
	question := strings.ToLower(args[0])
	arity, known := map[string]int{"masters": 1, "master": 2, "get-master-addr-by-name": 2, "sentinels": 2, "slaves": 2, "replicas": 2}[question]
	switch {
	case !known:
		return unknownSubcommand("SENTINEL", args[0])
	case len(args) != arity:
		return wrongArity("sentinel|" + question)
	case question == "slaves" || question == "replicas":
		return resp.Array()
	}
	topology := c.awaitMaster()
	var answers []resp.Value
	switch {
	case topology.Master.Address == "":
		return notApplied("this node knows of no leader yet")
	case question == "get-master-addr-by-name":
		c.server.masterNames.add(args[1])
		return resp.Bulks(splitAddress(topology.Master.Address)...)
	case question == "master":
		c.server.masterNames.add(args[1])
		return describeMaster(args[1], topology)
	case question == "masters":
		for _, name := range listedMasters {
			answers = append(answers, describeMaster(name, topology))
		}
	default:
		for _, m := range topology.Members {
			if m.Name != c.server.config.Name {
				answers = append(answers, describeSentinel(m))
			}
		}
	}
	return resp.Array(answers...)
}

// awaitMaster waits because clients take "no master" for a wrong name, and give up.
func (c *conn) awaitMaster() *service.Topology {
	topology := c.server.backend.Topology()
	for timeout := time.After(masterWait); topology.Master.Address == "" && !topology.NoQuorum; {
		select {
		case <-topology.Changed:
			topology = c.server.backend.Topology()
		case <-timeout:
			return topology
		case <-c.ctx.Done():
			return topology
		}
	}
	return topology
}

func splitAddress(address string) []string {
	host, port, _ := net.SplitHostPort(address)
	return []string{host, port}
}

func describe(name string, m service.RedisMember, more ...string) resp.Value {
	address := splitAddress(m.Address)
	runID := fmt.Sprintf("%.20x", sha256.Sum256([]byte(m.Name)))
	fields := append([]string{"name", name, "ip", address[0], "port", address[1], "runid", runID}, more...)
	return resp.Map(resp.Bulks(fields...).Items...)
}

func describeMaster(name string, t *service.Topology) resp.Value {
	return describe(name, t.Master, "flags", "master", "role-reported", "master", "num-slaves", "0",
		"num-other-sentinels", strconv.Itoa(max(len(t.Members)-1, 0)), "quorum", strconv.Itoa(len(t.Members)/2+1))
}

func describeSentinel(m service.RedisMember) resp.Value {
	if !m.Reachable {
		return describe(m.Name, m, "flags", "s_down,sentinel,disconnected")
	}
	return describe(m.Name, m, "flags", "sentinel")
}

// masterNames remembers the names that clients have lately asked for. A client
// ignores a +switch-master for any name but its own, and listens on another
// connection than the one on which it asked.
type masterNames struct {
	mu    sync.Mutex
	names []string // oldest first
}

func (m *masterNames) add(name string) {
	if name == "" || len(name) > maxMasterName || !validClientName(name) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.names = append(slices.DeleteFunc(m.names, func(old string) bool { return old == name }), strings.Clone(name))
	m.names = m.names[max(len(m.names)-maxMasterNames, 0):]
}

func (m *masterNames) list() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.names) == 0 {
		return listedMasters
	}
	return slices.Clone(m.names)
}

// announceMaster has every connection that listens send +switch-master. It waits for
// none of them, and one that is slow sends only the latest.
func (s *Server) announceMaster(from, to string) {
	if from == "" {
		return
	}
	var payloads []string
	for _, name := range s.masterNames.list() {
		payloads = append(payloads, strings.Join(slices.Concat([]string{name}, splitAddress(from), splitAddress(to)), " "))
	}
	for _, c := range s.openConns() {
		if c.listens.Load() {
			c.announcement.Store(&payloads)
			select {
			case c.masterChanged <- struct{}{}:
			default:
			}
		}
	}
}

func (c *conn) writeSwitchMaster() {
	payloads := c.announcement.Swap(nil)
	if payloads == nil {
		return
	}
	var topics []service.Topic
	if slices.Contains(c.subscriptions.sentinel, switchMaster) {
		topics = append(topics, service.Topic{Name: switchMaster})
	}
	if slices.Contains(c.subscriptions.Topics(true), "*") { // as Lettuce listens
		topics = append(topics, service.Topic{Name: "*", Pattern: true})
	}
	if len(topics) > 0 && c.server.backend.Authenticate(&service.Caller{Secret: c.caller.Secret, Address: c.caller.Address}) != nil {
		c.dismiss(keyRemoved)
		return
	}
	for _, topic := range topics {
		for _, payload := range *payloads {
			c.writeMessage(service.Message{Topic: topic, Channel: switchMaster, Payload: payload})
		}
	}
}
