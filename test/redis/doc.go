// Package redis tests the Redis front on real nodes, with a client that never retries.
package redis
