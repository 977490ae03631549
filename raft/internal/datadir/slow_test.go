//go:build slow

package datadir

import (
	"testing"

	"github.com/picketlock/picket/internal/testing/must"
)

func TestSlowPowerCutAtEveryCallOfEveryRecovery(t *testing.T) {
	must.Do(t, cutEverywhere(t, 2, nil, func(moment) bool { return true }))
}

func TestSlowEveryKindOfMissingSyncIsCaught(t *testing.T) {
	wantCaught(t, []plant{
		{name: "a new segment", function: ".fillWithZeros"},
		{name: "a new segment's name", function: ".addSegment"},
		{name: "the manifest", function: ".ReplaceFile", path: "manifest"},
		{name: "the manifest's name", function: ".record", depth: 1, path: "/log"},
		{name: "a new folder", function: ".MakeDir"},
		{name: "raft.db's name", function: ".load"},
		{name: "a snapshot's name", function: ".publish"},
		{name: "a snapshot's name at a start", function: ".Recover", twice: "syncdir " + simPath + "/snapshots"},
		{name: "the manifest's name at a start", function: ".repair", twice: "syncdir " + simPath + "/log"},
		{name: "the erasing of a torn frame", function: ".eraseTornFrame", twice: "sync " + simPath + "/log/0"},
	})
}
