package fsm

import (
	"fmt"
	"slices"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/keyspace"
)

func (d *draft) Script(sha string) (source string, ok bool) {
	sc, ok := d.scripts[sha]
	if !ok && !d.flushed {
		sc, ok = d.state.keyspace.scripts[sha]
	}
	return sc.source, ok
}

func (d *draft) LoadScript(sha, source string) error {
	if _, ok := d.Script(sha); ok {
		return nil
	}
	sc := script{sha, source, d.caller.Key}
	if err := d.checkScriptRoom(sc); err != nil {
		return err
	}
	return d.addScriptEffect(&effect{op: opLoadScript, name: sha, key: sc.key, text: source})
}

func (d *draft) FlushScripts() error { return d.addScriptEffect(&effect{op: opFlushScripts}) }

func (d *draft) addScriptEffect(e *effect) error {
	err := d.add(e, 0)
	if err == nil {
		d.replayScripts([]effect{*e})
	}
	return err
}

// replayScripts brings the draft's scripts in line with some effects.
func (d *draft) replayScripts(steps []effect) {
	for i := range steps {
		if e := &steps[i]; e.op == opFlushScripts {
			d.scripts, d.flushed = nil, true
		} else if e.op == opLoadScript {
			if d.scripts == nil {
				d.scripts = map[string]script{}
			}
			d.scripts[e.name] = script{e.name, e.text, e.key}
		}
	}
}

// dropSteps takes back all but the first n effects, except for their changes to keys.
func (d *draft) dropSteps(n int) {
	touchedScripts := slices.ContainsFunc(d.fx.steps[n:], func(e effect) bool { return e.op >= opLoadScript })
	d.fx.steps = d.fx.steps[:n]
	if touchedScripts {
		d.scripts, d.flushed = nil, false
		d.replayScripts(d.fx.steps)
	}
}

// scriptUsage returns what the scripts of an API key take, and what all do.
func (d *draft) scriptUsage(key string) (own, total usage) {
	if !d.flushed {
		own, total = sumUsage(key, &d.state.keyspace.scriptUsage)
	}
	for _, loaded := range d.scripts {
		total.add(loaded.usage(), 1)
		if loaded.key == key && key != "" {
			own.add(loaded.usage(), 1)
		}
	}
	return own, total
}

func (d *draft) ScriptsHalfFull() bool {
	_, total := d.scriptUsage("")
	return total.bytes >= keyspace.MaxLoadedScriptBytes/2
}

func (d *draft) checkScriptRoom(sc script) error {
	own, total := d.scriptUsage(sc.key)
	if d.fits(own.bytes, total.bytes, sc.usage().bytes, keyspace.MaxLoadedScriptBytes) {
		return nil
	}
	return &api.Error{Code: api.CodeOverloaded, Message: fmt.Sprintf(
		"no room for another script: the cluster keeps %d bytes of them, shared among API keys; pass values as arguments, not in the source", keyspace.MaxLoadedScriptBytes)}
}
