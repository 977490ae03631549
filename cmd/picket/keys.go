package main

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/internal/keys"
)

func newKeysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys",
		Short: "Make, list, rotate and remove API keys",
		Long: `Make, list, rotate and remove API keys. These commands edit a file, and talk to no node.
Copy the file to every node, which notices the change within a second.`,
		Example: `  picket keys add ops --role admin --keys-file keys.json
  picket keys add shop --role lock --prefix stock/ --prefix order/ --keys-file keys.json`,
	}
	cmd.AddCommand(newKeysAddCommand(), newKeysListCommand(), newKeysQuotaCommand(), newKeysRotateCommand(), newKeysRetireCommand(), newKeysRemoveCommand(), newKeysSecretCommand())
	return cmd
}

func keysFileFlag(cmd *cobra.Command) *string {
	path := cmd.Flags().String("keys-file", "", "the `file` of keys")
	bindEnv(cmd.Flags(), "keys-file")
	_ = cmd.MarkFlagRequired("keys-file") // fails only for an unknown flag
	return path
}

type addedKey struct {
	keys.Key
	Secret string `json:"secret"`
}

func newKeysAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME --role ROLE [--prefix PREFIX]…",
		Short: "Make a key and print it, once",
		Long: `Make a key and print it. The file, which is created if need be, keeps only its
hash, so the key cannot be shown again. Callers put it in PICKET_API_KEY.

  read    inspect and validate locks; read events, status and metrics
  lock    also acquire, renew and release
  admin   also revoke, list sessions and change members`,
		Args: needArgs("NAME"),
	}
	var key keys.Key
	path := keysFileFlag(cmd)
	role := cmd.Flags().String("role", "", "the key's `role`: read, lock or admin")
	_ = cmd.MarkFlagRequired("role") // fails only for an unknown flag
	cmd.Flags().StringArrayVar(&key.Prefixes, "prefix", nil, "allow only locks whose names begin with this `text`; repeat it for several (default: every lock)")
	quotaFlags(cmd, &key.Quotas)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		key.Name = args[0]
		if err := key.Role.UnmarshalText([]byte(*role)); err != nil {
			return asUsage(err)
		}
		if err := key.Check(); err != nil {
			return asUsage(err)
		}
		secret, err := keys.Add(*path, key)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), addedKey{key, secret})
		}
		return printLine(cmd.OutOrStdout(), "%s", secret)
	}
	return cmd
}

type keyList struct {
	Keys []listedKey `json:"keys"`
}

type listedKey struct {
	keys.Key
	Rotating bool `json:"rotating,omitzero"`
}

func newKeysListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the keys' names, roles, prefixes and quotas",
		Long:  "List the keys' names, roles, prefixes and quotas. It also checks a file that was edited by hand.",
		Args:  cobra.NoArgs,
	}
	path := keysFileFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		list, err := keys.List(*path)
		if err != nil {
			return err
		}
		if *asJSON {
			listed := make([]listedKey, len(list))
			for i, key := range list {
				listed[i] = listedKey{key, key.Rotating}
			}
			return printJSON(cmd.OutOrStdout(), keyList{listed})
		}
		columns := []string{"NAME", "ROLE", "PREFIXES"}
		if slices.ContainsFunc(list, func(key keys.Key) bool { return key.Rotating || key.Quotas != keys.Quotas{} }) {
			columns = append(columns, "QUOTAS", "SECRETS")
		}
		rows := newTable(columns...)
		for _, key := range list {
			secrets := "1"
			if key.Rotating {
				secrets = "2"
			}
			rows.add([]string{key.Name, key.Role.String(), describePrefixes(key.Prefixes), describeQuotas(key.Quotas), secrets}[:len(columns)]...)
		}
		return rows.print(cmd.OutOrStdout())
	}
	return cmd
}

func describePrefixes(prefixes []string) string {
	if len(prefixes) == 0 {
		return "every lock"
	}
	return strings.Trim(fmt.Sprintf("%q", prefixes), "[]")
}

func newKeysRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a key",
		Long:  "Remove a key. Its claims can no longer be renewed, and end with their leases.",
		Args:  needArgs("NAME"),
	}
	path := keysFileFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error { return keys.Remove(*path, args[0]) }
	return cmd
}

func newKeysSecretCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "secret",
		Short:   "Print a new cluster secret",
		Long:    "Print a new random secret for --cluster-secret-file, by which nodes know each other.",
		Example: "  (umask 077; picket keys secret > cluster.secret)",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printLine(cmd.OutOrStdout(), "%s", rand.Text()+rand.Text())
		},
	}
}
