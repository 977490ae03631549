package client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestEndpointsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"node":                   "http://node:7400",
		"node:81":                "http://node:81",
		"\uFEFF node:81\r\n":     "http://node:81",
		"HTTP://node:81/":        "http://node:81",
		"https://node":           "https://node",
		"http://node/picket/":    "http://node/picket",
		"node:81/a%2Fb/c//":      "http://node:81/a%2Fb/c",
		"[::1]":                  "http://[::1]:7400",
		"https://[::1]:81":       "https://[::1]:81",
		"[fe80::1%25eth0]:81":    "http://[fe80::1%25eth0]:81",
		"https://10.0.0.1:7400/": "https://10.0.0.1:7400",
	} {
		cfg, err := Config{Endpoints: []string{text, text}}.normalized()
		if err != nil || !slices.Equal(cfg.Endpoints, []string{want}) {
			t.Errorf("%q: got %q, %v; want %q", text, cfg.Endpoints, err, want)
		}
	}
	cfg, err := Config{TLS: &tls.Config{}, APIKey: "\uFEFFkey\r\n"}.normalized()
	if err != nil || cfg.Endpoints[0] != "https://127.0.0.1:7400" || cfg.APIKey != "key" {
		t.Errorf("got %+v, %v", cfg, err)
	}
}

func TestBadConfigNamesItsField(t *testing.T) {
	bad := map[string][]Config{
		"TTL":        {{TTL: 10}, {TTL: -time.Second}, {TTL: 8 * 24 * time.Hour}},
		"Timeout":    {{Timeout: -1}},
		"label":      {{Label: strings.Repeat("x", 257)}, {Label: "\xff"}},
		"APIKey":     {{APIKey: "secret\nsecret"}},
		"Cluster":    {{Cluster: "a b"}},
		"APIKeyFile": {{APIKey: "secret", APIKeyFile: "key"}},
		"CAFile":     {{CAFile: "ca.pem", TLS: &tls.Config{RootCAs: x509.NewCertPool()}}},
		"Endpoints":  {{Endpoints: []string{"http://node"}, TLS: &tls.Config{}}},
	}
	for _, text := range []string{"", "a:1,b:2", "a,b", "a b", "::1", ":7400", "a:0", "a:99999", "a:x", "ftp://a", "a/v1", "a?x", "http://a/b,http://c", "me:secret@a"} {
		bad["Endpoints"] = append(bad["Endpoints"], Config{Endpoints: []string{text}})
	}
	for field, configs := range bad {
		for _, cfg := range configs {
			_, err := cfg.normalized()
			if !errors.Is(err, ErrInvalid) || detailOf(err).Field != field || strings.Contains(err.Error(), "secret") {
				t.Errorf("%+v: got %v, want a refusal of %s", cfg, err, field)
			}
		}
	}
}

func TestBadOptionNamesItsField(t *testing.T) {
	c := &Client{cfg: Config{TTL: defaultTTL}}
	for _, test := range []struct {
		field, name string
		opts        []Option
	}{
		{"lock", "", nil},
		{"lock", "a\n", nil},
		{"lock", "\xff", nil},
		{"locks", "a", []Option{Also("a")}},
		{"limit", "a", []Option{Limit(0)}},
		{"permits", "a", []Option{Permits(2)}},
		{"permits", "a", []Option{Limit(2), Permits(0)}},
		{"permits", "a", []Option{Limit(2), Permits(3)}},
		{"ttl_ms", "a", []Option{TTL(0)}},
		{"ttl_ms", "a", []Option{TTL(30)}},
		{"max_hold_ms", "a", []Option{MaxHold(0)}},
		{"min_hold_ms", "a", []Option{MinHold(-1)}},
		{"min_hold_ms", "a", []Option{MinHold(1), Shared()}},
		{"owner", "a", []Option{Owner("")}},
		{"owner", "a", []Option{Owner("me"), MaxHold(time.Hour)}},
		{"id", "a", []Option{ID("")}},
		{"id", "a", []Option{ID("short")}},
	} {
		if _, err := c.claimOptions(test.name, test.opts, false); !errors.Is(err, ErrInvalid) || detailOf(err).Field != test.field {
			t.Errorf("%q: got %v, want a refusal of %s", test.name, err, test.field)
		}
	}
}
