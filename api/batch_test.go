package api

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestRenewalsShareOneNameInJSON(t *testing.T) {
	for text, call := range map[string]Call{
		`{"renew":{"id":"a"}}`:                    {Renew: &IDRequest{ID: "a"}},
		`{"renew":{"id":"a","value":""}}`:         {Change: &RenewRequest{ID: "a", Value: new("")}},
		`{"renew":{"id":"a","ttl_ms":5,"seq":2}}`: {Change: &RenewRequest{ID: "a", TTLMs: new(int64(5)), Seq: new(uint64(2))}},
		`{"acquire":{"lock":"<&>"}}`:              {Acquire: &AcquireRequest{Lock: "<&>"}},
	} {
		var written strings.Builder
		encoder := json.NewEncoder(&written)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(call); err != nil || written.String() != text+"\n" {
			t.Errorf("got %s, %v; want %s", written.String(), err, text)
		}
		var read Call
		if err := json.Unmarshal([]byte(text), &read); err != nil || !reflect.DeepEqual(read, call) {
			t.Errorf("%s was read as %+v, %v", text, read, err)
		}
	}
}
