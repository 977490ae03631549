package redisapi

import (
	"slices"
	"strings"
	"sync"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/service"
)

var missedMessages = &dismissal{"subscriber", notApplied("this connection's subscriptions have ended, so it must connect again")}

// subscriptions are what a connection listens to. The connection's mutex guards them.
type subscriptions struct {
	*service.Subscriber
	// sentinel has the channels that are the front's own: see sentinelChannels.
	sentinel   []string
	delivering sync.WaitGroup
}

func (s *subscriptions) count() int { return s.Count() + len(s.sentinel) }

// close is called after the connection's context has ended, and without its mutex.
func (s *subscriptions) close() {
	if s != nil {
		s.delivering.Wait()
		s.Close()
	}
}

// onlyListens reports whether the connection is in RESP2's subscribed state.
func (c *conn) onlyListens() bool {
	return c.subscriptions != nil && !c.batch.RESP3 && c.subscriptions.count() > 0
}

func (c *conn) startSubscriptions() *subscriptions {
	if c.subscriptions == nil {
		c.subscriptions = &subscriptions{Subscriber: c.server.backend.NewSubscriber(&c.caller)}
		c.masterChanged = make(chan struct{}, 1)
		c.listens.Store(true)
		c.subscriptions.delivering.Go(c.deliver)
	}
	return c.subscriptions
}

// subscribe takes all of the names or none, so that a refusal is the command's only reply.
func (c *conn) subscribe(names []string, pattern bool) {
	s := c.startSubscriptions()
	counts, before, sentinelBefore := make([]int, len(names)), s.count(), len(s.sentinel)
	var added []service.Topic
	for i, name := range names {
		topic := service.Topic{Name: strings.Clone(name), Pattern: pattern}
		if err := s.add(topic); err != nil {
			for _, topic := range added {
				s.Unsubscribe(topic)
			}
			s.sentinel = s.sentinel[:sentinelBefore]
			c.reply(c.refusalFor(err))
			return
		}
		counts[i] = s.count()
		if counts[i] > before {
			added, before = append(added, topic), counts[i]
		}
	}
	for i, name := range names {
		c.acknowledge("subscribe", pattern, resp.Bulk(name), counts[i])
	}
}

func (s *subscriptions) add(topic service.Topic) (err *api.Error) {
	switch {
	case topic.Pattern || !slices.Contains(sentinelChannels, topic.Name):
		_, err = s.Subscribe(topic)
	case !slices.Contains(s.sentinel, topic.Name):
		s.sentinel = append(s.sentinel, topic.Name)
	}
	return err
}

// unsubscribe with no names ends every channel, or every pattern.
func (c *conn) unsubscribe(names []string, pattern bool) {
	s := c.startSubscriptions()
	if len(names) == 0 {
		names = s.Topics(pattern)
		if !pattern {
			names = append(names, s.sentinel...)
		}
	}
	if len(names) == 0 {
		c.acknowledge("unsubscribe", pattern, resp.Null, s.count())
	}
	for _, name := range names {
		listening := s.count() > 0
		s.Unsubscribe(service.Topic{Name: name, Pattern: pattern})
		s.sentinel = slices.DeleteFunc(s.sentinel, func(channel string) bool { return !pattern && channel == name })
		c.writeMessages(listening) // none may follow its topic's last acknowledgement
		c.acknowledge("unsubscribe", pattern, resp.Bulk(name), s.count())
	}
}

func (c *conn) acknowledge(verb string, pattern bool, name resp.Value, count int) {
	if pattern {
		verb = "p" + verb
	}
	c.reply(resp.Push(resp.Bulk(verb), name, resp.Integer(int64(count))))
}

// deliver writes messages as they come, until the connection ends.
func (c *conn) deliver() {
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-c.subscriptions.Ready():
		case <-c.masterChanged:
		}
		c.mu.Lock()
		if !c.broken {
			c.writeMessages(c.subscriptions.count() > 0)
			c.writeSwitchMaster()
			c.flush()
		}
		c.mu.Unlock()
	}
}

// writeMessages takes the messages that have come. It drops them unless the client is
// listening, since that would take one for the reply to its next command.
func (c *conn) writeMessages(listening bool) {
	messages, err := c.subscriptions.Take()
	if listening {
		for _, m := range messages {
			if m.Channel != switchMaster { // a pattern could match a forged one
				c.writeMessage(m)
			}
		}
	}
	switch {
	case err == nil:
	case err.Code == api.CodeUnauthenticated:
		c.dismiss(keyRemoved)
	case c.server.stopping.Err() != nil:
		c.dismiss(stopping)
	default:
		c.dismiss(missedMessages)
	}
}

func (c *conn) writeMessage(m service.Message) {
	if m.Topic.Pattern {
		c.reply(resp.Push(resp.Bulk("pmessage"), resp.Bulk(m.Topic.Name), resp.Bulk(m.Channel), resp.Bulk(m.Payload)))
		return
	}
	c.reply(resp.Push(resp.Bulk("message"), resp.Bulk(m.Channel), resp.Bulk(m.Payload)))
}

// subscriberConn is a service.Conn. While the connection has a subscription, it is
// not evicted.
type subscriberConn struct {
	conn *conn
	key  string
}

func (s *subscriberConn) BeginWait(key string) *api.Error {
	if !s.conn.server.config.Connections.BeginWait(s.conn.socket.Conn, key) {
		return service.Overloaded("waits and subscriptions take up their share of this node's connections (--max-connections)")
	}
	s.key = key
	return nil
}

func (s *subscriberConn) EndWait() {
	s.conn.server.config.Connections.EndWait(s.conn.socket.Conn, s.key)
}
