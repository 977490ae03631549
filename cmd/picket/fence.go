package main

import (
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/internal/daemon"
	"github.com/picketlock/picket/internal/fenceproxy"
)

type fenceFlags struct {
	config         fenceproxy.Config
	upstream, lock string
	paths          []string
	validate       bool
	cluster        *connection
}

func newFenceCommand() *cobra.Command {
	f := &fenceFlags{}
	cmd := &cobra.Command{
		Use:   "fence --listen ADDR --upstream URL --data-dir DIR --lock NAME",
		Short: "Shield an HTTP service from holders that have lost their lock",
		Long: `Fence is a reverse proxy for an HTTP service that knows nothing of locks.

Each request carries its token in the Fencing-Token header. GET and HEAD read,
and other methods write. A request that a later holder has overtaken gets 409.
Requests under one lock go upstream one at a time.

After --upstream-timeout the next request is let in, though the upstream may
still be working: keep it above the upstream's own limit.`,
		Example: `  picket fence --listen 127.0.0.1:8081 --upstream 127.0.0.1:8080 --data-dir fences --lock deploy
  picket fence --listen 127.0.0.1:8081 --upstream 127.0.0.1:8080 --data-dir fences \
    --path '/stock/{item}' --lock 'stock/{item}' --validate`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	// None has a variable: PICKET_LISTEN, PICKET_DATA_DIR and PICKET_TLS_CERT are a node's.
	flags := cmd.Flags()
	flags.StringVar(&f.config.Listen, "listen", "", "take requests at this `address`, as HOST:PORT")
	flags.StringVar(&f.upstream, "upstream", "", "the `URL` of the service")
	flags.StringVar(&f.config.DataDir, "data-dir", "", "keep the fences in this `folder`")
	flags.StringVar(&f.lock, "lock", "", "the `name` of the lock that guards the service; it may have the {wildcards} of --path")
	flags.StringArrayVar(&f.paths, "path", nil, "serve only paths at or below this `pattern`, such as /stock/{item} or /files/{name...} (repeatable)")
	flags.BoolVar(&f.validate, "validate", false, "ask the cluster about each new token, and refuse it if there is no answer")
	durationVar(flags, &f.config.UpstreamTimeout, "upstream-timeout", time.Minute, "give up on the upstream after this long")
	flags.Int64Var(&f.config.MaxBody, "max-body", 16<<20, "refuse a request body of more `bytes` than this")
	flags.Int64Var(&f.config.MaxBuffered, "max-buffered", 256<<20, "keep at most this many `bytes` of bodies in memory at once; at least twice --max-body")
	flags.IntVar(&f.config.MaxConnections, "max-connections", fenceproxy.DefaultMaxConnections, "the most open connections from callers")
	flags.StringVar(&f.config.TLSCert, "tls-cert", "", "a PEM `file` with the proxy's certificate; turns on TLS")
	flags.StringVar(&f.config.TLSKey, "tls-key", "", "a PEM `file` with the certificate's key")
	f.cluster = addConnectionFlags(cmd)
	cmd.PersistentFlags().Lookup("json").Usage = "log as JSON"
	return cmd
}

func (f *fenceFlags) run(cmd *cobra.Command, _ []string) error {
	if err := f.parse(cmd); err != nil {
		return err
	}
	f.config.OnHangup = daemon.CatchSignals().OnHangup
	log := daemon.NewLogWriter(cmd.ErrOrStderr())
	defer log.Close()
	cmd.SetErr(log)
	f.config.Log = f.logger(log)
	slog.SetDefault(f.config.Log) // where the Guard reports a repair
	if f.validate {
		f.cluster.onWarning = func(err error) { f.config.Log.Warn(err.Error()) }
		cluster, err := f.cluster.dial()
		if err != nil {
			return err
		}
		defer cluster.Close()
		f.config.Validator = cluster
	}
	ctx, stop := untilSignal(cmd.Context())
	defer stop()
	return fenceproxy.Run(ctx, f.config)
}

func (f *fenceFlags) parse(cmd *cobra.Command) (err error) {
	f.config.Listen = strings.TrimSpace(f.config.Listen)
	switch _, _, badAddress := net.SplitHostPort(f.config.Listen); {
	case f.config.Listen == "" || f.upstream == "" || f.config.DataDir == "" || f.lock == "":
		return usagef("--listen, --upstream, --data-dir and --lock are all required")
	case badAddress != nil:
		return usagef("--listen wants HOST:PORT, such as 127.0.0.1:8081")
	case strings.TrimSpace(f.config.DataDir) != f.config.DataDir:
		// It would be another folder, whose empty fence admits every token.
		return usagef("--data-dir %q begins or ends with white space", f.config.DataDir)
	case f.config.UpstreamTimeout == 0:
		return usagef("--upstream-timeout must be more than 0")
	case f.config.MaxBody < 1:
		return usagef("--max-body must be more than 0")
	case f.config.MaxBuffered < 1:
		return usagef("--max-buffered must be more than 0")
	case f.config.MaxConnections < 1:
		return usagef("--max-connections must be more than 0")
	case (cmd.Flags().Changed("tls-cert") || cmd.Flags().Changed("tls-key")) && (f.config.TLSCert == "" || f.config.TLSKey == ""):
		// An unset variable in a script must not turn TLS off.
		return usagef("TLS needs a file for both --tls-cert and --tls-key")
	}
	if f.config.Upstream, err = fenceproxy.ParseUpstream(f.upstream); err != nil {
		return asUsage(err)
	}
	f.config.Routes, err = fenceproxy.ParseRoutes(f.lock, f.paths)
	return asUsage(err)
}

func (f *fenceFlags) logger(w io.Writer) *slog.Logger {
	if f.cluster.json {
		return slog.New(slog.NewJSONHandler(w, nil))
	}
	return slog.New(slog.NewTextHandler(w, nil))
}
