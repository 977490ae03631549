package rediscmd

import "time"

const (
	// EntryBudget is the work, in steps, after which a log entry takes no more
	// commands. The last command may pass it, by at most maxSteps.
	EntryBudget = 200_000
	// MaxBatchReplyBytes is the size of replies after which Run leaves the rest of a
	// batch. The last reply may pass it, by at most MaxReplyBytes.
	MaxBatchReplyBytes = 64 << 10
	// MaxReplyBytes is the size of one encoded reply.
	MaxReplyBytes = 256 << 10

	// maxSteps is the work of one command or script.
	maxSteps = 250_000
	// maxListLength keeps the queue of Redisson's fair lock so short that one script can
	// clear it within maxSteps. A longer queue of dead waiters would block the lock for good.
	maxListLength = 1200
	// maxCachedCompileSteps bounds the cache of compiled scripts, to about 16 MiB.
	maxCachedCompileSteps = 2_000_000
	maxTTL                = 100 * 365 * 24 * time.Hour
)

// What work costs, in steps.
const (
	commandSteps = 8
	readSteps    = 4  // looking up a key
	writeSteps   = 50 // drafting an effect, and later logging and applying it

	replyItemSteps = 4 // an element of an array

	bytesPerStep    = 16
	comparesPerStep = 8  // items compared in a search
	movesPerStep    = 64 // items shifted by an insertion or a removal
)
