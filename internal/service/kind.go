package service

import (
	"fmt"
	"iter"
	"reflect"
	"slices"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/raft"
)

// Kind is one row of the table of calls: all that the service and its fronts
// know about one field of api.Call. A function that a kind does not need is nil.
type Kind struct {
	// Name is the call's name in a batch and in the metrics.
	Name string
	// Route is its HTTP method and path. A path's {id} is the request's ID.
	Route string
	// AllOptional says that an empty request is valid.
	AllOptional bool

	// field names the request's field in api.Call and the reply's in api.Answer.
	field string
	// fullField, if set, names a second field of api.Call, whose request can say
	// more than the released type of the first. Decoders fill that one.
	fullField string

	// role is the lowest role that may make the call. If it is zero, no key may.
	role keys.Role
	// clusterWide says that the key must also have no prefixes.
	clusterWide bool
	// locks returns the locks that must be within the key's prefixes.
	locks func(*api.Call) []string

	// id points to the id that makes a write safe to retry. Every write has one.
	id func(*api.Call) *string
	// waitMs points to how long the call may wait.
	waitMs func(*api.Call) *int64
	// setDefaults fills in what only the first node knows.
	setDefaults func(*api.Call, *Caller)

	// A write has a command for the log, and a reply once that has applied.
	command func(*api.Call) fsm.Command
	reply   func(*raft.Request) *api.Answer
	// leases points to the durations in a reply that count from the caller's
	// send. It may include nil.
	leases func(*api.Answer) []*int64

	// A read answers from the state, once a commit has shown that to be current.
	read func(State, *keys.Key, *api.Call) *api.Answer
	// summary takes the place of read for an answer that needs more than the state.
	summary func(*Service, *keys.Key, *api.Call) *api.Answer
	// quick says that the read takes constant time, and so needs no turn.
	quick bool
	// watch returns the lock whose change after a revision ends a read's wait.
	watch func(*api.Call) (lock string, after uint64)

	// newField names a field of the call that a leader of format 1 cannot decode,
	// or returns "". complete fills in what such a leader leaves out of its reply.
	newField func(*api.Call) string
	complete func(State, *keys.Key, *api.Call, *api.Answer)

	callField, answerField int // the indexes of fullField or field
}

// kindByField has the row for each field of api.Call, or nil.
var kindByField = indexKinds(kinds)

func indexKinds(table []*Kind) []*Kind {
	index := make([]*Kind, reflect.TypeFor[api.Call]().NumField())
	for _, k := range table {
		k.callField, k.answerField = fieldIndex[api.Call](k.field), fieldIndex[api.Answer](k.field)
		index[k.callField] = k
		if k.fullField != "" {
			k.callField = fieldIndex[api.Call](k.fullField)
			index[k.callField] = k
		}
	}
	return index
}

func fieldIndex[T api.Call | api.Answer](name string) int {
	field, ok := reflect.TypeFor[T]().FieldByName(name)
	if !ok {
		panic(fmt.Sprintf("the table of calls names %v.%s, which does not exist", reflect.TypeFor[T](), name))
	}
	return field.Index[0]
}

// Kinds returns every kind of call, the most frequent first.
func Kinds() iter.Seq[*Kind] { return slices.Values(kinds) }

// KindNamed returns the kind that has a name, or nil.
func KindNamed(name string) *Kind {
	if i := slices.IndexFunc(kinds, func(k *Kind) bool { return k.Name == name }); i >= 0 {
		return kinds[i]
	}
	return nil
}

// KindOf returns how many of a call's fields are set and, if just one is, its
// row. The row is nil for a field that the table lacks.
func KindOf(c *api.Call) (kind *Kind, fieldsSet int) {
	fields := reflect.ValueOf(c).Elem()
	for i, k := range kindByField {
		if !fields.Field(i).IsNil() {
			kind, fieldsSet = k, fieldsSet+1
		}
	}
	if fieldsSet != 1 {
		return nil, fieldsSet
	}
	return kind, 1
}

// AsksToWait reports whether a call has a wait_ms above zero.
func AsksToWait(c *api.Call) bool {
	kind, _ := KindOf(c)
	return kind != nil && kind.waitMs != nil && *kind.waitMs(c) > 0
}

// NewRequest sets this kind's field of c to an empty request, and returns the
// pointer to it, for a decoder to fill.
func (k *Kind) NewRequest(c *api.Call) any {
	field := reflect.ValueOf(c).Elem().Field(k.callField)
	field.Set(reflect.New(field.Type().Elem()))
	return field.Interface()
}

// Reply returns this kind's field of a successful answer.
func (k *Kind) Reply(a *api.Answer) any {
	return reflect.ValueOf(a).Elem().Field(k.answerField).Interface()
}

// Command returns what a valid call of this kind puts in the log. For a read it
// has no Op.
func (k *Kind) Command(c *api.Call, key *keys.Key) fsm.Command {
	var cmd fsm.Command
	if k.command != nil {
		cmd = k.command(c)
	}
	cmd.Caller = fsmCaller(key)
	if cmd.Op == fsm.OpAcquire {
		cmd.ClaimQuota = key.MaxClaims
	}
	return cmd
}

func (k *Kind) hasReply(a *api.Answer) bool {
	return !reflect.ValueOf(a).Elem().Field(k.answerField).IsNil()
}
