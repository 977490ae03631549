package main

import (
	"cmp"
	"context"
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
	"github.com/picketlock/picket/internal/millis"
)

// connection holds the flags that every command which calls a cluster has.
type connection struct {
	endpoints  string
	cluster    string
	caFile     string
	apiKeyFile string
	timeout    time.Duration
	json       bool
	// onWarning reports a stray endpoint or an unreadable file. By default it prints to standard error.
	onWarning func(error)
}

// addConnectionFlags gives cmd, and its subcommands, the connection flags and --json.
func addConnectionFlags(cmd *cobra.Command) *connection {
	c := &connection{onWarning: func(err error) { _ = printLine(cmd.ErrOrStderr(), "picket: warning: %v", err) }}
	flags := cmd.PersistentFlags()
	flags.StringVar(&c.endpoints, "endpoints", "127.0.0.1:7400", "the cluster's `nodes`, as HOST:PORT or URLs, with commas between")
	flags.StringVar(&c.cluster, "cluster", "", "use only the cluster with this `id`, from picket status --json")
	flags.StringVar(&c.apiKeyFile, "api-key-file", "", "read the API key from this `file`, instead of PICKET_API_KEY")
	flags.StringVar(&c.caFile, "ca-file", "", "use TLS, and trust the authorities in this PEM `file`")
	durationVar(flags, &c.timeout, "connect-timeout", 10*time.Second, "give up after this long with no quorum in reach")
	bindEnv(flags, "endpoints", "cluster", "api-key-file", "ca-file", "connect-timeout")
	flags.BoolVar(&c.json, "json", false, "print JSON, for refusals too")
	return c
}

// config returns what the flags and PICKET_API_KEY say. Its errors, and those
// of dial, are usage errors.
func (c *connection) config() (client.Config, error) {
	config := client.Config{
		Endpoints: strings.FieldsFunc(c.endpoints, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }),
		APIKey:    os.Getenv("PICKET_API_KEY"),
		Cluster:   c.cluster,
		CAFile:    c.caFile,
		OnWarning: c.onWarning,
		Timeout:   c.timeout,
		Label:     defaultLabel(),
	}
	if len(config.Endpoints) == 0 {
		return config, usagef("--endpoints names no node")
	}
	if c.timeout == 0 {
		return config, usagef("--connect-timeout must be more than 0")
	}
	if c.apiKeyFile == "" {
		return config, nil
	}
	// A flag overrides a variable, but nothing says which of two variables was meant.
	if trimPasted(config.APIKey) != "" && c.apiKeyFile == trimPasted(os.Getenv("PICKET_API_KEY_FILE")) {
		return config, usagef("PICKET_API_KEY and PICKET_API_KEY_FILE are both set: unset one of them")
	}
	config.APIKey, config.APIKeyFile = "", c.apiKeyFile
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
	"Endpoints": "--endpoints", "APIKey": "PICKET_API_KEY", "APIKeyFile": "--api-key-file", "CAFile": "--ca-file", "Cluster": "--cluster",
	"name": "NAME", "lock": "NAME", "locks": "NAME", "ttl_ms": "--ttl", "min_hold_ms": "--min-hold", "max_hold_ms": "--max-hold",
	"limit": "--limit", "permits": "--permits", "priority": "--priority", "label": "--label", "value": "--value",
}

// inFlagTerms converts an error about a request field to a usage error that names the flag.
func inFlagTerms(err error) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok && fieldFlags[refusal.Field] != "" {
		return usagef("%s%s", fieldFlags[refusal.Field], withDurations(strings.TrimPrefix(refusal.Message, refusal.Field)))
	}
	return err
}

// withDurations restates a range of milliseconds as durations, because on the
// command line a bare number means seconds. It leaves any other rule as it is.
func withDurations(rule string) string {
	var least, most, given int64
	if _, err := fmt.Sscanf(rule, " must be from %d to %d, not %d (milliseconds", &least, &most, &given); err != nil {
		return rule
	}
	return fmt.Sprintf(" must be from %v to %v, not %v", millis.Duration(least), millis.Duration(most), millis.Duration(given))
}
