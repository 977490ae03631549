package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/internal/daemon"
	"github.com/picketlock/picket/internal/server"
)

func newDevCommand() *cobra.Command {
	var config server.ClusterConfig
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole cluster on loopback, to try things out",
		Example: `  picket dev
  picket dev --redis-port 6379
  picket dev --nodes 5 --port 8400 --data-dir ./picket-data`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return dev(cmd, config) },
	}
	cmd.Flags().IntVar(&config.Nodes, "nodes", 3, "how many nodes: 1, 3 or 5")
	cmd.Flags().IntVar(&config.Port, "port", server.DefaultPort, "the first node's port, which the others' follow; 0 takes any free ones")
	cmd.Flags().IntVar(&config.RedisPort, "redis-port", 0, "serve the Redis protocol too: the first node's port, which the others' follow (default: off)")
	cmd.Flags().StringVar(&config.DataDir, "data-dir", "", "keep the data in this `folder` (default: a temporary one, removed at the end)")
	return cmd
}

func dev(cmd *cobra.Command, config server.ClusterConfig) error {
	const lastPort = 65535
	if !slices.Contains([]int{1, 3, 5}, config.Nodes) {
		return usagef("--nodes must be 1, 3 or 5, not %d", config.Nodes)
	}
	if highest := lastPort - config.Nodes + 1; config.Port < 0 || config.Port > highest {
		return usagef("--port must be from 0 to %d, not %d", highest, config.Port)
	}
	if highest := lastPort - config.Nodes + 1; cmd.Flags().Changed("redis-port") && (config.RedisPort < 1 || config.RedisPort > highest) {
		return usagef("--redis-port must be from 1 to %d, not %d", highest, config.RedisPort)
	}
	ctx, stop := untilSignal(cmd.Context())
	defer stop()
	logs := daemon.NewLogWriter(cmd.ErrOrStderr())
	defer logs.Close()
	config.Log = newLogger(logs, slog.LevelWarn)
	cluster, err := server.StartCluster(ctx, config)
	if ctx.Err() != nil && err != nil {
		return nil
	} else if err != nil {
		return err
	}
	endpoints := cluster.Endpoints()
	fmt.Fprintf(cmd.OutOrStdout(), `Picket is ready.

  nodes      %s%[4]s
  dashboard  http://%[2]s/ui/
  data       %s

Take a lock:

  curl %[2]s/v1/acquire -d '{"lock":"deploy","ttl_ms":30000,"label":"my first lock"}'

Ctrl-C stops the cluster.
`, strings.Join(endpoints, ","), endpoints[0], safeText(cmp.Or(config.DataDir, "temporary; --data-dir keeps it")), redisLine(cluster))

	running, fail := context.WithCancel(ctx)
	defer fail()
	for _, node := range cluster.Nodes {
		go func() {
			<-node.Done()
			fail()
		}()
	}
	<-running.Done()
	return cluster.Close()
}

// redisLine lists the Redis addresses, if there are any.
func redisLine(cluster *server.Cluster) string {
	if cluster.Nodes[0].RedisAddr() == "" {
		return ""
	}
	var addresses []string
	for _, node := range cluster.Nodes {
		addresses = append(addresses, node.RedisAddr())
	}
	return "\n  redis      " + strings.Join(addresses, ",")
}
