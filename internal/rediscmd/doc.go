// Package rediscmd runs the Redis data commands that lock libraries send. It has no
// socket, log or clock: the leader gives a [Runner] a draft of the next log entry,
// and gets back the replies to send once that entry has committed.
//
// Every command is a row of one table, which serves clients and scripts alike. A
// command can fail in two ways:
//
//   - A replyError is an error that Redis has too, such as WRONGTYPE. The command has
//     changed nothing. A script can catch it, and keeps its earlier writes.
//   - Any other error is Picket's own refusal: a limit, a quota, a missing right, or a
//     write to a lock that a native caller has. It ends the whole script, which cannot
//     catch it, and drops the script's writes. No library was written with these in
//     mind, so none gets the chance to ignore one and report a lock as acquired.
//
// Commands run on the leader's one write path, so their work is counted, in steps of
// about one Lua instruction or 16 bytes of memory. Counting, unlike a timeout, gives
// the same result on a busy machine.
package rediscmd
