package keyspace

import "strings"

// Redisson keeps more keys and channels beside a lock, with the lock's name inside
// theirs. It puts that name in braces, unless the name has an opening brace already.
//
// The state machine records no events for these keys, so what Subject recognises is
// part of the stored format. No guess made here affects who holds a lock.
const (
	lockChannel      = "redisson_lock__channel:"
	readWriteChannel = "redisson_rwlock:"
	fairQueue        = "redisson_lock_queue:"
	unlockLatch      = "redisson_unlock_latch:"
	latchChannel     = "redisson_countdownlatch__channel__"
)

var plainPrefixes = []string{readWriteChannel, fairQueue, "redisson_lock_timeout:", "redisson_lock_token:", "redisson_sc:"}

// Subject returns the name of the lock that a key or a channel belongs to, and whether
// it is one of Redisson's helper names. Any other name belongs to itself.
func Subject(name string) (subject string, helper bool) {
	if subject, ok := cutHelper(name); ok && subject != "" {
		return subject, true
	}
	return name, false
}

// AsksForHelpers reports whether a list of the locks under a prefix should show helper
// keys. Some never expire, so an operator must be able to find them.
func AsksForHelpers(prefix string) bool { return strings.HasPrefix(KeyOf(prefix).Name, "redisson_") }

func cutHelper(name string) (subject string, ok bool) {
	if strings.HasPrefix(name, "redisson_") {
		return cutHelperPrefix(name)
	}
	// A reader's lease is {NAME}:THREAD:rwlock_timeout:COUNT.
	if rest, ok := strings.CutSuffix(strings.TrimRight(name, digits), ":rwlock_timeout:"); ok {
		if rest, ok = cutThread(rest); ok {
			return unwrap(rest)
		}
	}
	// An expirable semaphore keeps its permits in {NAME}:timeout.
	if rest, ok := strings.CutSuffix(name, ":timeout"); ok {
		return unwrap(rest)
	}
	return "", false
}

func cutHelperPrefix(name string) (subject string, ok bool) {
	if rest, ok := strings.CutPrefix(name, unlockLatch); ok { // it ends in :REQUEST
		return unwrap(rest[:max(strings.LastIndexByte(rest, ':'), 0)])
	}
	if rest, ok := strings.CutPrefix(name, lockChannel); ok { // a fair lock's ends in :THREAD
		rest, _ = cutThread(rest)
		return unwrap(rest)
	}
	if rest, ok := strings.CutPrefix(name, latchChannel+"{"); ok { // always in braces
		return strings.CutSuffix(rest, "}")
	}
	for _, prefix := range plainPrefixes {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			return unwrap(rest)
		}
	}
	return "", false
}

const digits = "0123456789"

// cutThread removes :UUID:NUMBER, by which Redisson names a thread, from the end.
func cutThread(name string) (rest string, ok bool) {
	const uuidLength = 36
	rest, ok = strings.CutSuffix(strings.TrimRight(name, digits), ":")
	at := len(rest) - uuidLength - 1
	if !ok || at < 0 || rest[at] != ':' || strings.Trim(rest[at+1:], digits+"abcdef-") != "" {
		return name, false
	}
	return rest[:at], true
}

func wrap(name string) string {
	if strings.Contains(name, "{") {
		return name
	}
	return "{" + name + "}"
}

// unwrap undoes wrap. The locks x and {x} have the same helpers; it returns x.
func unwrap(wrapped string) (name string, ok bool) {
	if strings.LastIndexByte(wrapped, '{') == 0 && strings.HasSuffix(wrapped, "}") {
		return wrapped[1 : len(wrapped)-1], true
	}
	return wrapped, strings.Contains(wrapped, "{")
}

// FairQueue returns the list in which the waiters for a fair lock stand.
func (k Key) FairQueue() Key { return Key{k.DB, fairQueue + wrap(k.Name)} }

// AppendWakeUps appends the messages that make Redisson's waiters try the key again.
// fairHead is the first element of its FairQueue, or empty.
func (k Key) AppendWakeUps(messages []Message, fairHead string) []Message {
	const wakeOne, wakeAll = "0", "1"
	wrapped := wrap(k.Name)
	messages = append(messages, Message{lockChannel + wrapped, wakeOne}, Message{readWriteChannel + wrapped, wakeAll})
	if fairHead != "" {
		messages = append(messages, Message{lockChannel + wrapped + ":" + fairHead, wakeOne})
	}
	return messages
}
