package keyspace

// Limits of the keyspace. What passes one is refused; nothing is ever evicted.
// DecodeEntry checks the sizes too, so they can never be lowered.
const (
	// MaxItems and MaxValueBytes bound one key's Value.Items. A hash's field and a
	// sorted set's member take two items each.
	MaxItems      = 20_000
	MaxValueBytes = 256 << 10

	// MaxMessageBytes bounds a channel's name and a message together.
	MaxMessageBytes = 8 << 10

	MaxScriptBytes = 64 << 10
	// MaxLoadedScriptBytes bounds all loaded scripts. Each counts 1 KiB besides its source.
	MaxLoadedScriptBytes = 16 << 20

	// MaxEffects and MaxEffectBytes bound what one command or script changes and
	// publishes. A change counts once more for each 64 items of its key.
	MaxEffects     = 10_000
	MaxEffectBytes = 1 << 20

	// MaxConnBytes bounds Batch.Conn.
	MaxConnBytes = 64
	// MaxConnections bounds the connections whose last batch is remembered.
	MaxConnections = 250_000
	// A batch's replies are remembered if they have at most MaxKeptReplyBytes, and fit
	// in MaxAllKeptReplyBytes. If they are not, the batch is refused when it comes again.
	MaxKeptReplyBytes    = 64 << 10
	MaxAllKeptReplyBytes = 64 << 20
)
