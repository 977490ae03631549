// Package keyspace is the vocabulary between the Redis commands and the state
// machine. Commands run on the leader alone, against a [Draft] of the next log
// entry. Only their effects are logged, so the state machine never sees a command
// or a script.
package keyspace

import (
	"time"

	"github.com/picketlock/picket/api"
)

// Databases is the number of Redis databases.
const Databases = 16

// Key names a value.
type Key struct {
	DB   uint8
	Name string
}

// Kind is a value's Redis type. The numbers are stored: never change one.
type Kind uint8

// The kinds, with the layout of Value.Items for each.
const (
	None      Kind = 0
	String    Kind = 1 // the string
	Hash      Kind = 2 // field, value, field, value, in the order of creation
	List      Kind = 3 // the elements, from the head
	SortedSet Kind = 4 // member, score, member, score, by score and then member
)

// HoldsLock reports whether a key of this kind holds the lock of its name.
func (k Kind) HoldsLock() bool { return k == String || k == Hash }

// Value is what a key holds. Items is never empty, and is shared: a change needs
// a new slice.
type Value struct {
	Kind  Kind
	Items []string
}

// Record is a key as a command sees it. Its Kind is None if the key does not exist.
type Record struct {
	Value
	// TTL is the cluster time left until the key expires, or zero if it never does.
	TTL time.Duration
	// Token is the fencing token of a string or a hash.
	Token uint64
	// Native says that there is no such key, but that a native exclusive claim on
	// its name would be refused as busy. Kind is then None and TTL is positive.
	// Commands must show the name as taken.
	Native bool
}

// KeepTTL, as the TTL of a Put, leaves the key's deadline as it is.
const KeepTTL time.Duration = -1

// Draft is the keyspace as it will be after the effects drafted so far. Time stands
// still in it, at the time of the entry. A method that returns an error has changed
// nothing, and the error is an *api.Error. No method changes a Native record.
// Changes are allowed only within Atomically.
type Draft interface {
	// Get fails if the key's name is not allowed.
	Get(Key) (Record, error)
	// Put creates or replaces a key. A ttl of zero means no expiry.
	Put(key Key, value Value, ttl time.Duration) error
	// Expire gives an existing key a new TTL, or none if ttl is zero.
	Expire(key Key, ttl time.Duration) error
	// Delete removes an existing key.
	Delete(Key) error
	// Publish sends a message to the channel's subscribers on every node.
	Publish(channel, message string) error

	// Script returns the source of a loaded script, by its SHA-1 in lower-case hex.
	Script(sha string) (source string, ok bool)
	LoadScript(sha, source string) error
	// ScriptsHalfFull reports whether loaded scripts take half of MaxLoadedScriptBytes.
	ScriptsHalfFull() bool
	// FlushScripts unloads every script, whoever loaded it.
	FlushScripts() error

	// ReserveToken returns the token that the key will get if it is created within
	// the same call of Atomically. If it is not, nobody ever gets that token.
	ReserveToken(Key) (uint64, error)

	// Atomically calls run, which is one command or one script. It drops the effects
	// that run drafted if run returns an error, or if together they pass a quota or a
	// limit. It returns that error.
	Atomically(run func() error) error
}

// EntryDraft is the Draft of one log entry, as the leader sees it. It reads the
// applied state, so no entry may apply while it is in use.
type EntryDraft interface {
	Draft

	// Once calls run, which runs the batch's commands on this draft and returns their
	// replies. If the batch has run before, Once returns the replies of that time.
	// Neither replies nor refusal may reach the caller before the entry has applied.
	//
	// After the refusal outcome_unknown, the batch may have taken effect earlier.
	// After any other, this call has not run it.
	Once(caller Caller, batch *Batch, run func() (replies []string)) ([]string, *api.Error)

	// Full reports whether further batches should be left to the next entry.
	Full() bool
}

// Caller is the API key that sent a batch. With keys off, it is zero.
type Caller struct {
	Key string
	// ClaimQuota is the most claims and Redis keys that Key may have, or zero.
	ClaimQuota int
}

// Message is one published message.
type Message struct{ Channel, Text string }

// Batch is the commands that one connection sent in a row. A batch takes effect
// once, however often it is submitted.
type Batch struct {
	// Conn is the connection's random id, and Seq numbers its batches from 1.
	Conn string
	Seq  uint64
	// Since is the cluster time that the connection's node had applied before it first
	// submitted the batch. It must stay the same when the batch is submitted again.
	// It tells a new connection from one whose record has been dropped.
	Since time.Duration

	DB    uint8
	RESP3 bool
	// Each command is its name and then its arguments.
	Commands [][]string
}
