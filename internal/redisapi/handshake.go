package redisapi

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/picketlock/picket/internal/resp"
	"github.com/picketlock/picket/internal/service"
)

const maxClientName = 1 << 10

var (
	errWrongPass  = resp.Error("WRONGPASS invalid username-password pair or user is disabled.")
	errClientName = resp.Error(fmt.Sprintf("ERR Client names cannot contain spaces, newlines or special characters, or have more than %d bytes.", maxClientName))

	keyRemoved = &dismissal{"key_removed", resp.Error("NOAUTH this connection's API key has been removed or retired")}
)

// authenticate reports whether the password is an API key. If not, the connection
// keeps the key that it had. While keys are off any password will do, so clients can
// be given theirs before keys are turned on.
func (c *conn) authenticate(password string) bool {
	address := c.socket.RemoteAddr().String()
	if c.server.backend.Authenticate(&service.Caller{Secret: password, Address: address}) != nil {
		return false
	}
	c.caller = service.Caller{Secret: password, Address: address, Conn: &subscriberConn{conn: c}}
	c.authBy, c.reader.Limits = time.Time{}, commandLimits
	c.checkKey()
	c.socket.chargeTo(c.caller.KeyName())
	c.server.config.Connections.IdentifyConn(c.socket.Conn, c.caller.KeyName())
	return true
}

// checkKey dismisses the connection if its key no longer works. The service does the
// same check for each batch.
func (c *conn) checkKey() {
	if c.authBy.IsZero() && c.dismissal.Load() == nil && c.server.backend.Authenticate(&c.caller) != nil {
		c.dismiss(keyRemoved)
	}
}

// auth ignores the user's name, since the key says who the caller is.
func (c *conn) auth(args []string) resp.Value {
	switch {
	case len(args) > 2:
		return resp.Error("ERR syntax error")
	case !c.authenticate(args[len(args)-1]):
		return errWrongPass
	}
	return resp.OK
}

// hello changes nothing unless all of it is good.
func (c *conn) hello(args []string) resp.Value {
	protocol, name := 2, c.name
	if c.batch.RESP3 {
		protocol = 3
	}
	if len(args) > 0 {
		var err error
		if protocol, err = strconv.Atoi(args[0]); err != nil {
			return resp.Error("ERR Protocol version is not an integer or out of range")
		}
		args = args[1:]
	}
	if protocol != 2 && protocol != 3 {
		return resp.Error("NOPROTO unsupported protocol version")
	}
	var password *string
	for len(args) > 0 {
		switch {
		case strings.EqualFold(args[0], "auth") && len(args) >= 3:
			password, args = &args[2], args[3:]
		case strings.EqualFold(args[0], "setname") && len(args) >= 2:
			name, args = args[1], args[2:]
		default:
			return resp.Error(fmt.Sprintf("ERR Syntax error in HELLO option '%.128s'", args[0]))
		}
	}
	switch {
	case !validClientName(name):
		return errClientName
	case password != nil && !c.authenticate(*password):
		return errWrongPass
	case !c.authBy.IsZero():
		return resp.Error("NOAUTH HELLO must be called with the client already authenticated, or with AUTH <user> <API key>")
	}
	c.name, c.batch.RESP3 = name, protocol == 3
	return resp.Map(
		resp.Bulk("server"), resp.Bulk("redis"), resp.Bulk("version"), resp.Bulk(redisVersion),
		resp.Bulk("proto"), resp.Integer(int64(protocol)), resp.Bulk("id"), resp.Integer(c.number),
		resp.Bulk("mode"), resp.Bulk("standalone"), resp.Bulk("role"), resp.Bulk("master"), resp.Bulk("modules"), resp.Array(),
	)
}

func validClientName(name string) bool {
	return len(name) <= maxClientName && !strings.ContainsFunc(name, func(r rune) bool { return r < '!' || r > '~' })
}

func (c *conn) client(args []string) resp.Value {
	name := strings.ToLower(args[0])
	arity, known := map[string]int{"id": 1, "getname": 1, "setname": 2, "setinfo": 3}[name]
	switch {
	case !known:
		return unknownSubcommand("CLIENT", args[0])
	case len(args) != arity:
		return wrongArity("client|" + name)
	case name == "id":
		return resp.Integer(c.number)
	case name == "getname" && c.name == "":
		return resp.Null
	case name == "getname":
		return resp.Bulk(c.name)
	case name == "setinfo" && !containsFold(args[1:2], "lib-name", "lib-ver"):
		return resp.Error(fmt.Sprintf("ERR Unrecognized option '%.128s'", args[1]))
	case name == "setname" && !validClientName(args[1]):
		return errClientName
	case name == "setname":
		c.name = args[1]
	}
	return resp.OK
}
