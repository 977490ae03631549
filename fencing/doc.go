// Package fencing lets a resource refuse a holder that has lost its lock.
//
// A holder can pause, outlive its lease, and then write as if nothing had
// happened. No lock service can stop that; only the resource can. Each grant
// has a token above all earlier ones, and the resource keeps a fence of two
// numbers for each lock: the highest token seen, and the highest that wrote.
//
//   - A write passes if its token is at least the highest seen.
//   - A read passes if its token is at least the highest writer's.
//   - Both raise the highest seen, so after a new holder's first read the old
//     holder can no longer write.
//
// The check and the work must be one atomic step, so the fence belongs where
// the data is:
//
//   - [Guard], for what one Go process owns, such as its files or a device;
//   - [Guard.Middleware], for an HTTP server;
//   - [Dialect], for PostgreSQL, MySQL, MariaDB and SQLite;
//   - package redisfence, for Redis.
//
// Only exclusive holders may write. A semaphore has several holders at once,
// so its tokens cannot be used for fencing.
package fencing
