package main

import (
	"context"
	"slices"
	"strings"

	"github.com/picketlock/picket/bench/internal/clients"
	"github.com/picketlock/picket/bench/internal/proc"
)

// compareClients gives each language new servers.
func (r runner) compareClients(ctx context.Context) (results []clients.Result, err error) {
	for _, language := range clients.Languages() {
		if !slices.Contains(r.languages, language.Folder) {
			continue
		}
		if !r.reuseClients {
			if err := language.Build(ctx); err != nil {
				return nil, err
			}
		}
		var servers proc.Group
		addresses := map[string]string{}
		for _, library := range language.Libraries {
			if _, started := addresses[library.System]; started {
				continue
			}
			s, err := r.start(ctx, library.System)
			if err != nil {
				return nil, err
			}
			servers = append(servers, s.Servers()...)
			addresses[library.System] = strings.Join(s.Servers().Addrs(), ",")
		}
		var env []string
		for name, list := range addresses {
			env = append(env, "BENCH_"+strings.ToUpper(name)+"="+list)
		}
		result, err := language.Run(ctx, env, r.compare)
		if err != nil {
			return nil, err
		}
		servers.Kill()
		results = append(results, result)
	}
	return results, nil
}

func allLanguages() (folders []string) {
	for _, language := range clients.Languages() {
		folders = append(folders, language.Folder)
	}
	return folders
}
