package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/reload"
)

// queryTimeout keeps a hung node from holding up the report on the others.
const queryTimeout = 3 * time.Second

// nodeReport is what one endpoint said of itself, or why it said nothing.
type nodeReport struct {
	Endpoint string      `json:"endpoint"`
	Ready    bool        `json:"ready"`
	Status   *api.Status `json:"status,omitempty"`
	Error    string      `json:"error,omitempty"`
	answered bool        // even if with a refusal
}

// question is a path to get, and how to read its 200.
type question struct {
	path string
	read func(body io.Reader, into *nodeReport) error
}

var (
	askReady = question{"/readyz", func(_ io.Reader, into *nodeReport) error {
		into.Ready = true
		return nil
	}}
	askStatus = question{"/v1/status", func(body io.Reader, into *nodeReport) error {
		var status api.Status
		if json.NewDecoder(body).Decode(&status) != nil || status.Name == "" {
			return errors.New("its answer is not a Picket node's")
		}
		into.Status, into.Ready = &status, status.Ready
		return nil
	}}
)

// queryEndpoints asks every endpoint, once. Package client would instead retry, and
// move on to whichever node is well. client.New must have accepted config.
func queryEndpoints(ctx context.Context, config client.Config, q question) []nodeReport {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	config, loadErr := withFilesRead(config)
	transport := &http.Transport{TLSClientConfig: config.TLS.Clone(), DisableKeepAlives: true, Proxy: httpsProxy}
	reports := make([]nodeReport, len(config.Endpoints))
	var asking sync.WaitGroup
	for i, endpoint := range config.Endpoints {
		reports[i].Endpoint = trimPasted(endpoint)
		if loadErr != nil {
			reports[i].Error = loadErr.Error()
			continue
		}
		asking.Go(func() {
			if err := reports[i].ask(ctx, transport, config, q); err != nil {
				reports[i].Error = err.Error()
			}
		})
	}
	asking.Wait()
	return reports
}

// withFilesRead fills in TLS and APIKey from the files that config names.
func withFilesRead(config client.Config) (client.Config, error) {
	if config.CAFile != "" {
		pem, err := reload.ReadText(config.CAFile)
		if err != nil {
			return config, err
		}
		config.TLS = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
		config.TLS.RootCAs.AppendCertsFromPEM(pem) // client.New has checked it
	}
	if config.APIKeyFile == "" {
		return config, nil
	}
	key, err := reload.ReadText(config.APIKeyFile)
	config.APIKey = string(key)
	return config, err
}

// httpsProxy obeys HTTPS_PROXY and, like package client, ignores HTTP_PROXY.
func httpsProxy(request *http.Request) (*url.URL, error) {
	if request.URL.Scheme != "https" {
		return nil, nil
	}
	return http.ProxyFromEnvironment(request)
}

func (r *nodeReport) ask(ctx context.Context, transport *http.Transport, config client.Config, q question) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, nodeURL(r.Endpoint, config.TLS != nil)+q.path, nil)
	if err != nil {
		return err
	}
	if key := trimPasted(config.APIKey); key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	if pin := trimPasted(config.Cluster); pin != "" {
		request.Header.Set("Picket-Cluster", pin)
	}
	response, err := transport.RoundTrip(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer in %v", queryTimeout)
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body := io.LimitReader(response.Body, api.MaxBodyBytes)
	if response.StatusCode == http.StatusOK {
		err = q.read(body, r)
		r.answered = err == nil
		return err
	}
	var reply api.ErrorReply
	if json.NewDecoder(body).Decode(&reply) != nil || reply.Error == nil {
		return fmt.Errorf("it answered %s: check the address, and whether it needs https://", response.Status)
	}
	r.answered = true
	return errors.New(reply.Error.Message)
}

// nodeURL completes an endpoint as client.Config describes.
func nodeURL(endpoint string, secure bool) string {
	endpoint = strings.TrimRight(endpoint, "/")
	if strings.Contains(endpoint, "://") {
		return endpoint
	}
	host, prefix, _ := strings.Cut(endpoint, "/")
	u := url.URL{Scheme: "http", Host: host}
	if secure {
		u.Scheme = "https"
	}
	if u.Port() == "" {
		u.Host = net.JoinHostPort(u.Hostname(), "7400")
	}
	return strings.TrimRight(u.String()+"/"+prefix, "/")
}
