package redisapi

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/picketlock/picket/internal/keyspace"
	"github.com/picketlock/picket/internal/rediscmd"
	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/version"
)

// redisVersion is the release whose replies these follow. Clients choose features by it.
const redisVersion = "7.2.0"

// multiWait is how long MULTI's refusal waits to see whether more commands follow.
const multiWait = 250 * time.Millisecond

// A localCommand is one that the front answers by itself.
type localCommand struct {
	// least and most bound the arguments after the name. A most of -1 is no bound.
	least, most int
	traits      traits
	// run writes the reply.
	run func(c *conn, args []string)
}

type traits uint8

const (
	beforeAuth      traits = 1 << iota
	whileSubscribed        // allowed in RESP2 too, where a reply could pass for a message
	needsQuorum
	endsTransaction
)

// localCommands is the table, by lower-case name. Package rediscmd has the rest.
var localCommands = map[string]localCommand{
	"hello": {0, -1, beforeAuth, answer((*conn).hello)},
	"auth":  {1, -1, beforeAuth, answer((*conn).auth)},
	"quit":  {0, -1, beforeAuth | whileSubscribed | endsTransaction, (*conn).quit},

	"select":   {1, 1, 0, answer((*conn).selectDB)},
	"client":   {1, -1, 0, answer((*conn).client)},
	"ping":     {0, 1, whileSubscribed | needsQuorum, answer((*conn).ping)},
	"echo":     {1, 1, 0, func(c *conn, args []string) { c.reply(resp.Bulk(args[0])) }},
	"readonly": {0, 0, 0, constant(resp.OK)},
	"info":     {0, -1, 0, answer((*conn).info)},
	"role":     {0, 0, needsQuorum, constant(resp.Array(resp.Bulk("master"), resp.Integer(0), resp.Array()))},
	"wait":     {2, 2, 0, answer((*conn).wait)},
	"sentinel": {1, -1, needsQuorum, answer((*conn).sentinel)},

	"subscribe":    {1, -1, whileSubscribed | needsQuorum, func(c *conn, args []string) { c.subscribe(args, false) }},
	"psubscribe":   {1, -1, whileSubscribed | needsQuorum, func(c *conn, args []string) { c.subscribe(args, true) }},
	"unsubscribe":  {0, -1, whileSubscribed, func(c *conn, args []string) { c.unsubscribe(args, false) }},
	"punsubscribe": {0, -1, whileSubscribed, func(c *conn, args []string) { c.unsubscribe(args, true) }},

	"multi":   {0, -1, 0, (*conn).multi},
	"exec":    {0, -1, endsTransaction, func(c *conn, _ []string) { c.endTransaction("EXEC", errExecAbort) }},
	"discard": {0, -1, endsTransaction, func(c *conn, _ []string) { c.endTransaction("DISCARD", resp.OK) }},
}

func answer(run func(*conn, []string) resp.Value) func(*conn, []string) {
	return func(c *conn, args []string) { c.reply(run(c, args)) }
}

func constant(v resp.Value) func(*conn, []string) { return func(c *conn, _ []string) { c.reply(v) } }

var (
	errNotInteger    = resp.Error("ERR value is not an integer or out of range")
	errInTransaction = resp.Error("ERR Picket does not serve MULTI, so it runs no command until EXEC or DISCARD")
	errExecAbort     = resp.Error("EXECABORT Transaction discarded because Picket does not serve MULTI: use a script")
)

func wrongArity(name string) resp.Value {
	return resp.Error("ERR wrong number of arguments for '" + strings.ToLower(name) + "' command")
}

func unknownSubcommand(command, name string) resp.Value {
	return resp.Error(fmt.Sprintf("ERR unknown subcommand '%.128s': Picket serves only the parts of %s that lock libraries need", name, command))
}

// lookUpLocal ignores case, and does not allocate.
func lookUpLocal(name string) (localCommand, bool) {
	var buffer [16]byte // longer than any name
	lower := buffer[:copy(buffer[:], name)]
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	row, ok := localCommands[string(lower)]
	return row, ok
}

// handle queues a command for the service, or answers it after those that are queued.
func (c *conn) handle(command []string) {
	row, local := lookUpLocal(command[0])
	refusal, ok := c.check(command, row, local)
	if ok && !local {
		c.enqueue(command)
		return
	}
	c.runBatch()
	if row.traits&needsQuorum != 0 {
		c.checkQuorum()
	}
	if row.traits&beforeAuth == 0 {
		c.checkKey()
	}
	switch why := c.dismissal.Load(); {
	case why != nil:
		c.reply(why.refusal)
	case !ok:
		c.reply(refusal)
	default:
		row.run(c, command[1:])
	}
}

// check refuses a command that is malformed, or that the connection's state forbids.
// A command that is not local has the zero row.
func (c *conn) check(command []string, row localCommand, local bool) (refusal resp.Value, ok bool) {
	if !local {
		if refusal, ok := rediscmd.Check(command); !ok {
			return refusal, false
		}
	}
	switch args := len(command) - 1; {
	case local && (args < row.least || row.most >= 0 && args > row.most):
		return wrongArity(command[0]), false
	case !c.authBy.IsZero() && row.traits&beforeAuth == 0:
		return resp.Error("NOAUTH Authentication required."), false
	case c.inTransaction && row.traits&endsTransaction == 0:
		return errInTransaction, false
	case c.onlyListens() && row.traits&whileSubscribed == 0:
		return resp.Error("ERR Can't execute '" + strings.ToLower(command[0]) + "': only (P)SUBSCRIBE / (P)UNSUBSCRIBE / PING / QUIT are allowed in this context"), false
	}
	return resp.Null, true
}

// multi refuses a transaction. Most clients send all of one before they read, and
// would report it as failed, so none of it may run. A client that waits for this
// reply sends no EXEC, and its connection goes on as before.
func (c *conn) multi([]string) {
	if !c.reader.Buffered() {
		_ = c.fill(time.Now().Add(multiWait)) // the next read meets any error but the timeout again
	}
	c.inTransaction = c.reader.Buffered()
	c.refuseByName("MULTI")
}

func (c *conn) endTransaction(name string, reply resp.Value) {
	if c.inTransaction {
		c.inTransaction = false
		c.reply(reply)
		return
	}
	c.refuseByName(name)
}

func (c *conn) refuseByName(name string) {
	refusal, _ := rediscmd.Check([]string{name})
	c.reply(refusal)
}

func (c *conn) quit([]string) {
	c.reply(resp.OK)
	c.broken = true
}

func (c *conn) selectDB(args []string) resp.Value {
	db, err := strconv.Atoi(args[0])
	switch {
	case err != nil:
		return errNotInteger
	case db < 0 || db >= keyspace.Databases:
		return resp.Error("ERR DB index is out of range")
	}
	c.batch.DB = uint8(db)
	return resp.OK
}

func (c *conn) ping(args []string) resp.Value {
	switch {
	case c.onlyListens():
		return resp.Bulks("pong", strings.Join(args, ""))
	case len(args) == 1:
		return resp.Bulk(args[0])
	}
	return resp.Simple("PONG")
}

// wait answers at once: a write was on a majority before its reply. The count is of
// replicas, and INFO shows none.
func (c *conn) wait(args []string) resp.Value {
	_, countErr := strconv.ParseInt(args[0], 10, 64)
	timeout, timeoutErr := strconv.ParseInt(args[1], 10, 64)
	switch {
	case countErr != nil:
		return errNotInteger
	case timeoutErr != nil:
		return resp.Error("ERR timeout is not an integer or out of range")
	case timeout < 0:
		return resp.Error("ERR timeout is negative")
	}
	return resp.Integer(0)
}

// info shows every node as a master with no replicas. Redisson fails a lock if there
// are replicas and WAIT counts none.
func (c *conn) info(wanted []string) resp.Value {
	var shown []string
	for _, section := range [][]string{
		{"Server", "redis_version:" + redisVersion, "redis_mode:standalone", "server_name:picket", "picket_version:" + version.String(), "picket_node:" + c.server.config.Name},
		{"Clients", "connected_clients:" + strconv.Itoa(c.server.connCount())},
		{"Memory", "maxmemory_policy:noeviction"},
		{"Persistence", "loading:0"},
		{"Replication", "role:master", "connected_slaves:0"},
		{"Cluster", "cluster_enabled:0"},
	} {
		if len(wanted) == 0 || containsFold(wanted, section[0], "all", "default", "everything") {
			shown = append(shown, "# "+strings.Join(section, "\r\n")+"\r\n")
		}
	}
	return resp.Verbatim(strings.Join(shown, "\r\n"))
}

func containsFold(words []string, anyOf ...string) bool {
	for _, word := range words {
		for _, other := range anyOf {
			if strings.EqualFold(word, other) {
				return true
			}
		}
	}
	return false
}
