package httpapi

import (
	"net/http"
	"testing"
)

func TestHostCheck(t *testing.T) {
	for _, c := range []struct {
		host                      string
		exposed, browser, allowed bool
	}{
		{host: "127.0.0.1:7400", browser: true, allowed: true},
		{host: "[::1]", browser: true, allowed: true},
		{host: "LocalHost:7400", browser: true, allowed: true},
		{host: "n1:7400", browser: true, allowed: true},
		{host: "localhost.example:7400"},
		{host: "picket.example", exposed: true, allowed: true},
		{host: "picket.example", exposed: true, browser: true},
		{host: "Proxy.example.:8080", browser: true, allowed: true},
		{host: "upstream", allowed: true},
		{host: "upstream", browser: true},
	} {
		s := &Server{config: Config{Hosts: []string{"n1", "proxy.example:443"}, Exposed: c.exposed}}
		r := &http.Request{Host: c.host, Header: http.Header{}}
		if c.browser {
			r.Header.Set("User-Agent", "Mozilla/5.0")
		}
		if err := s.checkHost(r); (err == nil) != c.allowed {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
