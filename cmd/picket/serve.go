package main

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/internal/daemon"
	"github.com/picketlock/picket/internal/hostlimit"
	"github.com/picketlock/picket/internal/server"
	"github.com/picketlock/picket/internal/version"
	"github.com/picketlock/picket/raft"
)

type serveFlags struct {
	config  server.Config
	peers   string
	dial    []string
	hosts   []string
	secrets []string
	level   slog.Level
}

func newServeCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one node of a cluster",
		Long: `Run one node. With no flags it is a cluster by itself, on loopback.

Use the same flags when you first start a node, restart it or replace its disk.
SIGTERM transfers leadership, lets calls finish, and exits. SIGHUP reads the
keys, certificates and cluster secret again.`,
		Example: `  picket serve
  picket serve --name n1 --listen 0.0.0.0:7400 --data-dir /var/lib/picket \
    --peers n1=10.0.0.1:7400,n2=10.0.0.2:7400,n3=10.0.0.3:7400 \
    --keys-file keys.json --cluster-secret-file secret --tls-cert cert.pem --tls-key key.pem`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.serve(cmd) },
	}
	flags, c := cmd.Flags(), &f.config
	flags.SortFlags = false
	flags.StringVar(&c.Name, "name", server.DefaultName, "this node's `name` in --peers")
	flags.StringVar(&c.Listen, "listen", "", "`host:port` for clients and peers (default: the address in --peers, or 127.0.0.1:7400)")
	flags.StringVar(&c.DataDir, "data-dir", "picket-data", "the `folder` for the log and snapshots")
	flags.StringVar(&f.peers, "peers", "", "every node, this one too, as a `list` of NAME=HOST:PORT")
	flags.StringVar(&c.RedisListen, "redis-listen", "", "serve the Redis protocol, for locks, on this `host:port` (default: off)")
	flags.StringVar(&c.RedisAdvertise, "redis-advertise", "", "the `host:port` that Sentinel clients are given for this node (default: --redis-listen, with the host in --peers for 0.0.0.0)")
	flags.StringVar(&c.TLSCert, "tls-cert", "", "a PEM `file` with the node's certificate; turns on TLS")
	flags.StringVar(&c.TLSKey, "tls-key", "", "a PEM `file` with the certificate's key")
	flags.TextVar(&c.TLSMode, "tls-mode", server.TLSRequire, "to turn TLS on in a running cluster, set this `mode` to allow, then prefer, then require")
	flags.StringVar(&c.CAFile, "ca-file", "", "a PEM `file` of authorities to trust for peers (default: the system's)")
	flags.StringVar(&c.KeysFile, "keys-file", "", "a `file` made by picket keys; turns on API keys")
	flags.StringArrayVar(&f.secrets, "cluster-secret-file", nil, "a `file` with the secret that nodes prove to each other; repeat it to accept several")
	flags.BoolVar(&c.Insecure, "insecure", false, "listen beyond loopback without keys or a cluster secret")
	flags.StringArrayVar(&f.hosts, "allowed-hosts", nil, "without keys, a `list` of more host names to answer to, such as a proxy's")
	flags.Uint64Var(&c.TokenFloor, "token-floor", 0, "make every token higher than this, when forming a cluster and whenever this node becomes the leader")
	durationVar(flags, &c.HoldOff, "hold-off", 0, "when forming a cluster, grant nothing for this long")
	durationVar(flags, &c.ElectionTimeout, "election-timeout", server.DefaultElectionTimeout, "the silence after which a leader is replaced")
	flags.IntVar(&c.MaxClaims, "max-claims", server.DefaultMaxClaims, "the most claims, and the most sessions, in the cluster")
	flags.Var((*byteSize)(&c.MaxStateBytes), "max-state-bytes", "the most that claims and sessions may take, such as 500MiB (default: a fifth of the memory limit, at most 2000MiB)")
	flags.IntVar(&c.MaxConnections, "max-connections", server.DefaultMaxConnections, "the most open connections to this node")
	flags.IntVar(&c.MaxWaits, "max-waits", server.DefaultMaxWaits, "the most waiting calls and event streams on this node")
	flags.Uint64Var(&c.SnapshotEntries, "snapshot-entries", server.DefaultSnapshotEntries, "the most log entries between two snapshots")
	flags.StringArrayVar(&f.dial, "dial", nil, "reach a node at another address than its own, such as a tunnel's: `NAME=HOST:PORT`")
	flags.StringVar(&c.AuditLog.Path, auditLogFlag, "", "write every event to this `file`, as JSON lines")
	flags.IntVar(&c.AuditLog.MaxMiB, "audit-log-max-mib", 100, "rotate the audit log at this many MiB")
	flags.IntVar(&c.AuditLog.Backups, "audit-log-backups", 10, "how many rotated audit logs to keep; 0 keeps all")
	flags.TextVar(&f.level, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error")
	bindEnv(flags)
	return cmd
}

func (f *serveFlags) parse(cmd *cobra.Command) (err error) {
	for _, name := range []string{"election-timeout", "max-claims", "max-connections", "max-waits", "snapshot-entries"} {
		if cmd.Flags().Lookup(name).Value.String() == "0" {
			return usagef("--%s must be above zero", name)
		}
	}
	if f.config.Peers, err = raft.ParsePeers(withoutBOM(f.peers)); err != nil {
		return usagef("--peers: %w", err)
	}
	// An unset variable in a script or a template must not make each node a
	// cluster of its own, nor turn a guard off.
	if _, set := os.LookupEnv("PICKET_PEERS"); (set || cmd.Flags().Changed("peers")) && f.config.Peers == nil {
		return usagef("--peers or PICKET_PEERS is empty: list the nodes, or leave it out for a cluster of one")
	}
	for _, name := range []string{"tls-cert", "tls-key", "ca-file", "keys-file", auditLogFlag} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return usagef("--%s is empty: name a file, or leave the flag out", name)
		}
	}
	if slices.Contains(f.secrets, "") {
		return usagef("--cluster-secret-file is empty: name a file, or leave the flag out")
	}
	if len(f.secrets) > 0 {
		f.config.ClusterSecretFile, f.config.MoreSecretFiles = f.secrets[0], f.secrets[1:]
	}
	if f.config.Dial, err = raft.ParsePeers(withoutBOM(strings.Join(f.dial, ","))); err != nil {
		return usagef("--dial: %w", err)
	}
	f.config.AllowedHosts = strings.Fields(strings.ReplaceAll(withoutBOM(strings.Join(f.hosts, ",")), ",", " "))
	return asUsage(f.config.Check())
}

// withoutBOM is for a list that was read from files, as in --peers "$(cat peers)".
func withoutBOM(list string) string { return strings.ReplaceAll(list, "\uFEFF", "") }

func (f *serveFlags) serve(cmd *cobra.Command) error {
	if err := f.parse(cmd); err != nil {
		return err
	}
	ctx, stop := untilSignal(cmd.Context())
	defer stop()
	signals := daemon.CatchSignals()
	logs := daemon.NewLogWriter(cmd.ErrOrStderr())
	defer logs.Close()
	cmd.SetErr(logs) // so that printing the final error cannot block either
	log := newLogger(logs, f.level)
	f.config.Log, f.config.LogDropped = log, logs.Dropped
	if f.config.Memory = hostlimit.Memory(); f.config.Memory > 0 && os.Getenv("GOMEMLIMIT") == "" {
		// Otherwise the collector lets the heap grow to twice what is live.
		debug.SetMemoryLimit(f.config.Memory / 4 * 3)
	}
	daemon.SpaceOutGC()
	node, err := server.Start(f.config)
	if errors.Is(err, server.ErrExposed) {
		return usageError{err}
	} else if err != nil {
		return err
	}
	defer signals.OnHangup(func() {
		node.Reload()
		log.Info("read the files again, on SIGHUP")
	})()
	log.Info("listening", "name", f.config.Name, "address", node.Addr(), "data", f.config.DataDir, "version", version.String())
	if address := node.RedisAddr(); address != "" {
		log.Info("serving the Redis protocol", "address", address)
	}
	select {
	case <-ctx.Done():
		log.Info("stopping")
		return node.Leave()
	case <-node.Done():
		return node.Err()
	}
}

func newLogger(w io.Writer, level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
}
