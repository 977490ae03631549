package service

import (
	"context"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
)

// This file has only the signatures that the Redis front builds on. Every call is refused.

// MaxRedisBatchBytes bounds RedisBatchSize.
const MaxRedisBatchBytes = 1 << 20

// RedisBatchSize returns the bytes that a batch of these commands counts as.
func RedisBatchSize(commands ...[]string) (size int) {
	for _, command := range commands {
		for _, argument := range command {
			size += len(argument) + 16
		}
	}
	return size
}

// Redis runs a batch.
func (*Service) Redis(context.Context, *Caller, *keyspace.Batch) ([]string, *api.Error) {
	return nil, unavailable()
}

// Topic is a channel's name, or a glob pattern for such names.
type Topic struct {
	Name    string
	Pattern bool
}

// Message is what was published on a channel, and the topic that it matched.
type Message struct {
	Topic            Topic
	Channel, Payload string
}

// Subscriber is one Redis connection's subscriptions.
type Subscriber struct{}

func (*Service) NewSubscriber(*Caller) *Subscriber    { return new(Subscriber) }
func (*Subscriber) Subscribe(Topic) (int, *api.Error) { return 0, unavailable() }
func (*Subscriber) Unsubscribe(Topic) int             { return 0 }
func (*Subscriber) Topics(bool) []string              { return nil }
func (*Subscriber) Count() int                        { return 0 }
func (*Subscriber) Ready() <-chan struct{}            { return nil }
func (*Subscriber) Take() ([]Message, *api.Error)     { return nil, nil }
func (*Subscriber) Close()                            {}

// RedisMember is a member that has a Redis front.
type RedisMember struct {
	Name, Address string
	Reachable     bool
}

// Topology is where Redis clients can reach the cluster.
type Topology struct {
	Master   RedisMember
	Members  []RedisMember
	NoQuorum bool
	Changed  <-chan struct{}
}

// Topology returns the latest Topology.
func (*Service) Topology() *Topology { return new(Topology) }
