package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/client"
	"github.com/picketlock/picket/internal/reload"
)

// connection holds the flags that every command which calls a cluster has.
type connection struct {
	endpoints string
	caFile    string
	timeout   time.Duration
	json      bool
}

// addConnectionFlags gives cmd, and its subcommands, the connection flags and --json.
func addConnectionFlags(cmd *cobra.Command) *connection {
	c := &connection{}
	flags := cmd.PersistentFlags()
	flags.StringVar(&c.endpoints, "endpoints", "127.0.0.1:7400", "the cluster's `nodes`, as HOST:PORT or URLs, with commas between")
	flags.StringVar(&c.caFile, "ca-file", "", "use TLS, and trust the authorities in this PEM `file`")
	durationVar(flags, &c.timeout, "connect-timeout", 10*time.Second, "give up after this long with no quorum in reach")
	bindEnv(flags, "endpoints", "ca-file", "connect-timeout")
	flags.BoolVar(&c.json, "json", false, "print JSON, for refusals too")
	return c
}

// config returns what the flags and PICKET_API_KEY say. Its errors, and those
// of dial, are usage errors.
func (c *connection) config() (client.Config, error) {
	config := client.Config{
		Endpoints: strings.FieldsFunc(c.endpoints, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }),
		APIKey:    os.Getenv("PICKET_API_KEY"),
		Timeout:   c.timeout,
		Label:     defaultLabel(),
	}
	if len(config.Endpoints) == 0 {
		return config, usagef("--endpoints names no node")
	}
	if c.timeout == 0 {
		return config, usagef("--connect-timeout must be more than 0")
	}
	if c.caFile == "" {
		return config, nil
	}
	pem, err := reload.ReadText(c.caFile)
	if err != nil {
		return config, usagef("--ca-file: %w", err)
	}
	config.TLS = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
	if !config.TLS.RootCAs.AppendCertsFromPEM(pem) {
		return config, usagef("--ca-file %s holds no PEM certificate", c.caFile)
	}
	return config, nil
}

// dial returns a client, which the caller must close.
func (c *connection) dial() (*client.Client, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	cl, err := client.New(config)
	return cl, inFlagTerms(err)
}

// with returns a RunE that calls do with a client.
func (c *connection) with(do func(ctx context.Context, cmd *cobra.Command, cl *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cl, err := c.dial()
		if err != nil {
			return err
		}
		defer cl.Close()
		return do(cmd.Context(), cmd, cl, args)
	}
}

// answer prints reply for --json, and otherwise a line for people.
func (c *connection) answer(cmd *cobra.Command, reply any, format string, args ...any) error {
	if c.json {
		return printJSON(cmd.OutOrStdout(), reply)
	}
	return printLine(cmd.OutOrStdout(), format, args...)
}

// defaultLabel identifies this user, host and process. A container's user may have no name.
func defaultLabel() string {
	name := strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	label := fmt.Sprintf("%s@%s pid %d", name, cmp.Or(host, "unknown"), os.Getpid())
	return strings.ToValidUTF8(label[max(0, len(label)-api.MaxLabelBytes):], "")
}

// fieldFlags gives the command line's name for a field of a request or of the
// client's configuration.
var fieldFlags = map[string]string{
	"Endpoints": "--endpoints", "APIKey": "PICKET_API_KEY",
	"name": "NAME", "lock": "NAME", "locks": "NAME", "ttl_ms": "--ttl", "min_hold_ms": "--min-hold", "max_hold_ms": "--max-hold",
	"limit": "--limit", "priority": "--priority", "label": "--label", "value": "--value",
}

// inFlagTerms converts an error about a request field to a usage error that names the flag.
func inFlagTerms(err error) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok && fieldFlags[refusal.Field] != "" {
		return usagef("%s%s", fieldFlags[refusal.Field], strings.TrimPrefix(refusal.Message, refusal.Field))
	}
	return err
}
