package httpapi

import (
	"encoding/json"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
	"github.com/picketlock/picket/internal/service"
)

var badBodies = []struct{ body, field, says string }{
	{`{"lock":"a","ttl":5}`, "ttl", "use ttl_ms"},
	{`{"Lock":"a"}`, "Lock", "the fields are lock, locks"},
	{`{"lock":"a","lock":"b"}`, "lock", "twice"},
	{`{"lock":"a","session":null}`, "session", "not null"},
	{`{"lock":"a","id":""}`, "id", "empty"},
	{`{"lock":"a","ttl_ms":"30s"}`, "ttl_ms", "not a string"},
	{`{"lock":"a","ttl_ms":1.5}`, "ttl_ms", "whole"},
	{`{"lock":"a","ttl_ms":1e30}`, "ttl_ms", "range"},
	{`{"lock":"a","ttl_ms":1e999999999999}`, "ttl_ms", "whole"},
	{`{"lock":"a","ttl_ms":1000.000000000000000000000001}`, "ttl_ms", "whole"},
	{`{"locks":"a"}`, "locks", "a list"},
	{`{"locks":["a",1]}`, "locks", "a string"},
	{`{"locks":["a"`, "locks", "not valid JSON"},
	{`{"lock":"\ud800"}`, "lock", "UTF-8"},
	{"{\"lock\":\"caf\xe9\"}", "lock", "UTF-8"},
	{`{"lock":"a"}{"lock":"b"}`, "", "more follows"},
	{`{lock:a}`, "", "not valid JSON"},
	{`null`, "", "must be a JSON object"},
	{" \r\n", "", "empty"},
}

func TestDoubtfulBodiesAreRefusedByField(t *testing.T) {
	for _, c := range badBodies {
		err := decodeJSON([]byte(c.body), new(api.AcquireRequest))
		if err == nil || err.Code != api.CodeInvalid || err.Field != c.field || !strings.Contains(err.Message, c.says) {
			t.Errorf("%s: got %+v, want field %q and %q", c.body, err, c.field, c.says)
		}
	}
}

func TestWholeNumbersInAnyNotation(t *testing.T) {
	for _, number := range []string{"1798215600000001", "1798215600000001.0", "1.798215600000001e15", "1.798215600000001E+15"} {
		var r api.RevokeRequest
		if err := decodeJSON([]byte(`{"token":`+number+`}`), &r); err != nil || r.Token != 1798215600000001 {
			t.Errorf("%s: got %d, %v", number, r.Token, err)
		}
	}
}

// FuzzDecodeBatch holds that what is accepted means what encoding/json takes it
// to mean, and that no request can make a log entry that a node cannot read.
func FuzzDecodeBatch(f *testing.F) {
	for _, c := range badBodies {
		f.Add(`{"calls":[{"acquire":` + c.body + `}]}`)
	}
	f.Add(`{"calls":[{"acquire":{"locks":["a","订单:42"],"mode":"shared","limit":2,"priority":-3,"wait_ms":5,"label":"\u0000"}}]}`)
	f.Add(`{"calls":[{"revoke":{"lock":"a","token":7,"reason":"stuck"}},{"release":{"id":"0123456789abcdef"}},{"open_session":{}}]}`)
	f.Add(`{"calls":[{"lock":{"name":"a","after":0,"wait_ms":1}},{"events":{"limit":1}},{}]}`)
	f.Add(`{"calls":[{"renew":{"id":"0123456789abcdef"}},{"renew":{"id":"0123456789abcdef","ttl_ms":900,"value":"","seq":1}},` +
		`{"acquire":{"lock":"a","mode":"shared","limit":3,"permits":2}},{"claim":{"id":"0123456789abcdef"}}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		var batch, plain api.Batch
		if err := decodeJSON([]byte(body), &batch); err != nil {
			if err.Code != api.CodeInvalid || err.Message == "" {
				t.Fatalf("the refusal is %+v", err)
			}
			return
		}
		for i, c := range batch.Calls {
			if c.Change != nil && *c.Change == (api.RenewRequest{ID: c.Change.ID}) {
				batch.Calls[i].Renew, batch.Calls[i].Change = &api.IDRequest{ID: c.Change.ID}, nil
			}
		}
		// encoding/json refuses only whole numbers in another notation.
		if json.Unmarshal([]byte(body), &plain) == nil && !reflect.DeepEqual(batch, plain) {
			t.Fatalf("decoded as %+v, but encoding/json has %+v", batch, plain)
		}
		entry := fsm.Entry{Term: 1, Format: 2, Open: true, Budget: 1000, MaxClaims: 100}
		for _, c := range batch.Calls {
			if c.Change != nil && c.Change.Seq == nil {
				c.Change.Seq = new(uint64(1)) // as the first node would
			}
			if kind, _ := service.KindOf(&c); kind != nil && c.Check() == nil {
				if cmd := kind.Command(&c, &keys.Key{Role: keys.Admin}); cmd.Op != 0 {
					entry.Commands = append(entry.Commands, cmd)
				}
			}
		}
		logged, err := fsm.DecodeEntry(entry.Encode())
		if err != nil {
			t.Fatalf("the entry cannot be read back: %v", err)
		}
		state := fsm.New()
		state.Apply(1, logged)
		if err := state.Check(); err != nil {
			t.Fatal(err)
		}
	})
}

// FuzzDecodeQuery holds that an accepted query has only the route's own fields.
func FuzzDecodeQuery(f *testing.F) {
	for _, query := range []string{"name=a&after=1&wait_ms=5", "name=a&name=b", "after=-1", "after=1e3", "other=a", "name=%ff", "after="} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, text string) {
		query, _ := url.ParseQuery(text)
		var r api.LockRequest
		if decodeQuery(query, &r) != nil {
			return
		}
		if r.Name != query.Get("name") || (r.After != nil) != (query.Get("after") != "") || len(query["name"]) > 1 {
			t.Fatalf("%q was decoded as %+v", text, r)
		}
		for name := range query {
			if name != "name" && name != "after" && name != "wait_ms" {
				t.Fatalf("%q was ignored", name)
			}
		}
	})
}
