package service

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/fsm"
	"github.com/picketlock/picket/internal/keys"
)

// Metrics by API key are kept apart from the node's registry, because which of
// them a scraper gets depends on its own key.

const (
	// Past these limits, further keys are counted together as otherKeys, which no
	// key can be named.
	maxCallSeries = 2000
	maxKeyGauges  = 200
	otherKeys     = "(other)"
)

var (
	keyCallsDesc = prometheus.NewDesc("picket_key_calls_total",
		"Calls by API key and outcome. The first node to get a call counts it.", []string{"key", "call", "outcome"}, nil)
	keyWaitersDesc = prometheus.NewDesc("picket_key_waiters", "Claims that are queued, by API key.", []string{"key"}, nil)
	keyWaitDesc    = prometheus.NewDesc("picket_key_longest_wait_seconds",
		"How long the oldest queued claim of an API key has waited.", []string{"key"}, nil)
)

type callSeries struct{ key, call, outcome string }

// keyCalls counts calls by key. It is safe for concurrent use.
type keyCalls struct {
	mu     sync.RWMutex
	counts map[callSeries]*atomic.Uint64
}

func (k *keyCalls) count(series callSeries) {
	if series.key == "" { // keys are off
		return
	}
	k.mu.RLock()
	counter := k.counts[series]
	if counter == nil && len(k.counts) >= maxCallSeries {
		series.key = otherKeys
		counter = k.counts[series]
	}
	k.mu.RUnlock()
	if counter == nil {
		counter = k.add(series)
	}
	counter.Add(1)
}

func (k *keyCalls) add(series callSeries) *atomic.Uint64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.counts == nil {
		k.counts = map[callSeries]*atomic.Uint64{}
	}
	if k.counts[series] == nil {
		k.counts[series] = new(atomic.Uint64)
	}
	return k.counts[series]
}

func (k *keyCalls) all() map[callSeries]*atomic.Uint64 {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return maps.Clone(k.counts)
}

// KeyMetrics returns the metrics by API key that an authenticated caller may see:
// all of them or, if its key has prefixes, only its own.
func (s *Service) KeyMetrics(caller *Caller) prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	if caller.key != nil {
		registry.MustRegister(keyCollector{s, caller.key})
	}
	return registry
}

type keyCollector struct {
	service *Service
	reader  *keys.Key
}

func (keyCollector) Describe(chan<- *prometheus.Desc) {}

func (c keyCollector) shows(key string) bool {
	return key != "" && (len(c.reader.Prefixes) == 0 || key == c.reader.Name)
}

func (c keyCollector) Collect(out chan<- prometheus.Metric) {
	for series, counter := range c.service.keyCalls.all() {
		if c.shows(series.key) {
			out <- prometheus.MustNewConstMetric(keyCallsDesc, prometheus.CounterValue, float64(counter.Load()), series.key, series.call, series.outcome)
		}
	}
	waits := c.service.waitsByKey()
	maps.DeleteFunc(waits, func(key string, _ openWaits) bool { return !c.shows(key) })
	for _, key := range slices.Sorted(maps.Keys(waits))[min(len(waits), maxKeyGauges):] {
		rest := waits[otherKeys]
		waits[otherKeys] = openWaits{rest.waiters + waits[key].waiters, max(rest.longest, waits[key].longest)}
		delete(waits, key)
	}
	for key, own := range waits {
		out <- prometheus.MustNewConstMetric(keyWaitersDesc, prometheus.GaugeValue, float64(own.waiters), key)
		out <- prometheus.MustNewConstMetric(keyWaitDesc, prometheus.GaugeValue, own.longest.Seconds(), key)
	}
}

type openWaits struct {
	waiters int64
	longest time.Duration
}

// waitsByKey reads the wall clock, because cluster time stands still between entries.
func (s *Service) waitsByKey() map[string]openWaits {
	byKey := map[string]openWaits{}
	s.node.Read(func(state *fsm.State) {
		for waits, since := range state.WaitsByKey() {
			byKey[waits.Key] = openWaits{waits.Waiters, max(time.Since(since), 0)}
		}
	})
	return byKey
}

func (s *Service) longestWaitGauge() prometheus.Collector {
	opts := prometheus.GaugeOpts{Name: "picket_longest_wait_seconds", Help: "How long the oldest queued claim has waited."}
	return prometheus.NewGaugeFunc(opts, func() float64 {
		var longest time.Duration
		for _, own := range s.waitsByKey() {
			longest = max(longest, own.longest)
		}
		return longest.Seconds()
	})
}
