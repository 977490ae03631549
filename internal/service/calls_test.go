package service

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keys"
)

func TestEveryCallHasARow(t *testing.T) {
	for i, kind := range kindByField {
		field := reflect.TypeFor[api.Call]().Field(i)
		if kind == nil {
			t.Errorf("api.Call.%s has no row in the table of calls", field.Name)
			continue
		}
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != kind.Name && field.Name != kind.fullField {
			t.Errorf("api.Call.%s is %q in JSON, but %q in the table", field.Name, name, kind.Name)
		}
		isWrite := kind.command != nil && kind.reply != nil && kind.id != nil && kind.read == nil && kind.role >= keys.Lock
		isRead := kind.command == nil && kind.reply == nil && kind.id == nil && (kind.read != nil) != (kind.summary != nil) && kind.role >= keys.Read
		if !isWrite && !isRead {
			t.Errorf("%s must have a role, and either a read, or a command, a reply and an id", kind.Name)
		}
	}
}

// A request with a field for a lock's name must have that name checked against
// the key's prefixes.
func TestRowsCheckTheLocksThatTheirRequestsName(t *testing.T) {
	caller := &Caller{key: &keys.Key{Role: keys.Admin, Prefixes: []string{"mine/"}}}
	for kind := range Kinds() {
		for _, name := range []string{"Lock", "Locks", "Name"} {
			var c api.Call
			switch field := reflect.ValueOf(kind.NewRequest(&c)).Elem().FieldByName(name); field.Kind() {
			case reflect.String:
				field.SetString("theirs/1")
			case reflect.Slice:
				field.Set(reflect.ValueOf([]string{"mine/1", "theirs/1"}))
			default:
				continue
			}
			if authorize(caller, kind, &c) == nil {
				t.Errorf("%s allows a %s outside the key's prefixes", kind.Name, name)
			}
		}
	}
}

func TestWhatIsNotAllowedIsDenied(t *testing.T) {
	admin, c := &Caller{key: anonymousAdmin}, release()
	kind, _ := KindOf(&c)
	wantCode(t, authorize(admin, kind, &c), "")
	wantCode(t, authorize(admin, nil, &c), api.CodeForbidden)
	wantCode(t, authorize(admin, &Kind{Name: "with no role"}, &c), api.CodeForbidden)
	wantCode(t, authorize(new(Caller), kind, &c), api.CodeUnauthenticated)

	simulate(t, self, func(t *testing.T, r *rig) {
		c.Acquire = acquire(0).Acquire
		wantCode(t, r.call(c).Error, api.CodeForbidden)
		_, err := r.Members(t.Context(), new(Caller), MemberTask{})
		wantCode(t, err, api.CodeUnauthenticated)
	})
}

func TestCallsOfEachRole(t *testing.T) {
	read := []string{"validate", "lock", "locks", "events", "top"}
	lock := append([]string{"acquire", "release", "renew", "open_session", "renew_session", "close_session", "session", "claim"}, read...)
	for _, c := range []struct {
		key  keys.Key
		want []string
	}{
		{keys.Key{}, nil},
		{keys.Key{Role: keys.Read}, read},
		{keys.Key{Role: keys.Lock}, lock},
		{keys.Key{Role: keys.Admin, Prefixes: []string{""}}, append([]string{"revoke"}, lock...)},
		{keys.Key{Role: keys.Admin}, append([]string{"revoke", "sessions"}, lock...)},
	} {
		for kind := range Kinds() {
			var call api.Call
			kind.NewRequest(&call)
			if err := authorize(&Caller{key: &c.key}, kind, &call); (err == nil) != slices.Contains(c.want, kind.Name) {
				t.Errorf("%s with %+v: got %v", kind.Name, c.key, err)
			}
		}
	}
}
