package forward

import (
	"context"
	"net"
	"sync"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/redislog"
	"github.com/picketlock/picket/internal/service"
	"github.com/picketlock/picket/internal/share"
	"github.com/picketlock/picket/raft"
)

// A follower sends all Redis batches over one connection to the leader, which
// begins with the peers' handshake. Each batch carries its caller's API key, so
// it has the caller's rights and no more. The leader never waits while it reads,
// and answers in any order.

// Replies above freeReply bytes that wait to be sent count against maxUnsentReplies,
// which API keys share. That also bounds how long they delay other keys' replies.
const (
	freeReply        = 4 << 10
	maxUnsentReplies = 16 << 20
)

type redisRequest struct {
	ID     uint64 // from 1
	Secret string
	Batch  keyspace.Batch
}

type redisReply struct {
	ID      uint64
	Replies []string
	Error   *api.Error

	// The leader keeps these to itself: whose reply it is, and what that is charged.
	secret string
	bytes  int
}

// redisLink is one connection to the leader.
//
// Invariant: a reply reaches only the call that sent its request. A link never
// uses an id twice, each call has a channel of its own, and a new connection is
// a new link.
type redisLink struct {
	term   context.Context // the Leader.Current that it was made for
	stream *stream[redisRequest, redisReply]

	mu      sync.Mutex
	lastID  uint64
	pending map[uint64]chan<- *redisReply
	// connected says that requests may have been sent. ended says that no more will be.
	connected, ended bool
}

// Redis implements service.Forwarder.
func (c *Client) Redis(ctx context.Context, to service.Leader, from *service.Caller, batch *keyspace.Batch) ([]string, error) {
	link, done := c.redisLinkTo(to), make(chan *redisReply, 1)
	link.send(redisRequest{Secret: from.Secret, Batch: *batch}, done)
	select {
	case reply := <-done:
		switch {
		case reply == nil && !link.connected: // which no longer changes
			return nil, raft.ErrNotApplied
		case reply == nil:
			return nil, raft.ErrUnknown
		case reply.Error != nil:
			return nil, reply.Error
		}
		return reply.Replies, nil
	case <-ctx.Done():
		return nil, raft.ErrUnknown
	}
}

func (c *Client) redisLinkTo(leader service.Leader) *redisLink {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.redis != nil && c.redis.term == leader.Current {
		return c.redis
	}
	link := &redisLink{term: leader.Current, stream: newStream[redisRequest, redisReply](), pending: map[uint64]chan<- *redisReply{}}
	c.redis = link
	go func() {
		link.run(c.self.Redis(), redislog.Member(leader.Peer))
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.redis == link {
			c.redis = nil
		}
	}()
	return link
}

// send closes done if no reply will come.
func (l *redisLink) send(req redisRequest, done chan<- *redisReply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		done <- &redisReply{Error: &api.Error{Code: api.CodeUnavailable}}
		return
	}
	l.lastID++
	req.ID, l.pending[l.lastID] = l.lastID, done
	l.stream.send(req)
}

// run serves the link until it fails or its term ends.
func (l *redisLink) run(node redislog.Node, leader redislog.Member) {
	ctx, cancel := context.WithTimeout(l.term, dialTimeout)
	conn, err := node.Dial(ctx, leader)
	cancel()
	if err == nil {
		l.stream.run(l.term, conn, l.receive)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.connected, l.ended = err == nil, true
	for _, done := range l.pending {
		close(done)
	}
}

func (l *redisLink) receive(reply *redisReply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if done, ok := l.pending[reply.ID]; ok {
		delete(l.pending, reply.ID)
		done <- reply
	}
}

// ServeRedis implements service.Forwarder.
func (*Client) ServeRedis(conn net.Conn, leader *service.Service) {
	stream, follower := newStream[redisReply, redisRequest](), conn.RemoteAddr().String()
	unsent := share.NewPool(maxUnsentReplies)
	stream.written = func(reply *redisReply) {
		if reply.bytes > 0 {
			unsent.Return(reply.secret, reply.bytes)
		}
	}
	stream.run(context.Background(), conn, func(req *redisRequest) {
		if req.ID == 0 {
			return
		}
		leader.RedisFromPeer(follower, req.Secret, &req.Batch, func(replies []string, err *api.Error) {
			stream.send(chargeReply(unsent, redisReply{ID: req.ID, Replies: replies, Error: err, secret: req.Secret}))
		})
	})
}

// chargeReply returns the reply or, if there is no room, one that has the follower try again.
func chargeReply(unsent *share.Pool, reply redisReply) redisReply {
	size := service.RedisBatchSize(reply.Replies)
	switch {
	case size <= freeReply:
	case unsent.Take(reply.secret, size):
		reply.bytes = size
	default:
		reply.Replies, reply.Error = nil, service.Refusal(api.CodeOutcomeUnknown, "the leader has no room for the replies")
	}
	return reply
}
