package main

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/picketlock/picket/client"
)

// A person is waiting at the prompt, so completion times out quickly and prints no errors.
const (
	completionTimeout = 2 * time.Second
	maxCompletions    = 200
)

func (c *connection) complete(cmd *cobra.Command, find func(context.Context, *client.Client) []cobra.Completion) ([]cobra.Completion, cobra.ShellCompDirective) {
	if applyEnv(cmd.Flags()) != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	c.onWarning = func(error) {}
	cl, err := c.dial()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer cl.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	return find(ctx, cl), cobra.ShellCompDirectiveNoFileComp
}

// completeNames offers the locks in use. Any caller can choose those names, and shells
// expand completions, so it offers only names that need no quoting.
func (c *connection) completeNames(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return c.complete(cmd, func(ctx context.Context, cl *client.Client) (names []cobra.Completion) {
		for lock, err := range cl.Locks(ctx, prefix) {
			if err != nil || len(names) == maxCompletions {
				break
			}
			if plainWord(lock.Name) && !slices.Contains(args, lock.Name) {
				names = append(names, lock.Name)
			}
		}
		return names
	})
}

func plainWord(name string) bool {
	return !strings.HasPrefix(name, "-") && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.In(r, unicode.L, unicode.M, unicode.N) && !strings.ContainsRune("_-./:@+,", r)
	})
}

func (c *connection) completeName(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return c.completeNames(cmd, args, prefix)
}

func (c *connection) completeNameAndToken(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return c.completeName(cmd, args, prefix)
	}
	return c.complete(cmd, func(ctx context.Context, cl *client.Client) (tokens []cobra.Completion) {
		view, _ := cl.Inspect(ctx, args[0]) // which has no holders on an error
		for _, holder := range view.Holders {
			tokens = append(tokens, showToken(holder.Token))
		}
		return slices.Compact(tokens)
	})
}

// completeRun offers locks before "--", and files after it. Cobra adds a "--" of
// its own as it parses, so only the raw arguments can tell.
func (c *connection) completeRun(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if slices.Contains(os.Args, "--") {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return c.completeNames(cmd, args, prefix)
}
