// Package redislibs runs real Redis lock libraries, unmodified, against a
// cluster whose leader is killed and paused.
//
// Each library has a small program. The program runs two or more workers until
// it is killed, and each worker repeats these steps:
//
//  1. Take the lock named LOCK, with a lease of half LEASE_MS.
//  2. Get its token, and then extend the lease to LEASE_MS.
//  3. GET COUNTER_URL?token=TOKEN, and wait for the reply however long it takes.
//  4. Release the lock, and sleep for some tens of milliseconds.
//
// An error from the library is printed, and the worker starts again. In step 3
// the test reads a counter, pauses, and writes it plus one, so two holders at
// once lose an increment. A native Go caller does the same under the same lock.
// The counter refuses nothing, so no fence can hide a second holder.
//
// A program finds the cluster at REDIS_ADDRESS, which is a balancer. If that is
// not set, it asks REDIS_SENTINELS, a list with commas, for REDIS_MASTER.
//
// The Java programs take many locks each: see java_test.go.
package redislibs
