// Package calljson speeds up the encoding of batches, for the client and for a
// follower that forwards them.
package calljson

import "github.com/picketlock/picket/api"

// plainCall is api.Call without its MarshalJSON.
type plainCall api.Call

// Value returns what to give a JSON encoder for a call. Only a change needs
// api.Call's MarshalJSON, which takes about three times as long as the encoder's
// own way.
func Value(c *api.Call) any {
	if c.Change != nil {
		return c
	}
	return (*plainCall)(c)
}
