package datadir

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	hraft "github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/picketlock/picket/internal/testing/must"
)

func testConfig(path string) Config {
	return Config{
		Path: path, Name: "n1", Latency: prometheus.ObserverFunc(func(float64) {}),
		Fail: func(error) {}, SnapshotDamaged: func(string, error) {}, AfterStep: func(string) {},
	}
}

// contents is all that a node would read from its folder, in short.
type contents struct {
	bootstrap Bootstrap
	joined    bool
	vote      string
	snapshot  string
	log       string
}

// nothing is the contents of a new folder.
var nothing = contents{vote: "term 0", log: "0 to 0, 0"}

// read reads a folder as hashicorp/raft does at a start.
func read(d *Dir) (c contents, err error) {
	c.bootstrap, c.joined = d.Identity().Bootstrap, d.Identity().Joined
	term, voted := d.Log.Terms()
	if c.vote = fmt.Sprint("term ", term); voted == term && term > 0 { // an earlier vote binds nobody
		candidate, _ := d.Log.Get([]byte("LastVoteCand"))
		c.vote += " for " + string(candidate)
	}
	for _, listed := range must.Get(d.Snapshots.List()) {
		meta, state, err := d.Snapshots.Open(listed.ID)
		if err != nil {
			return c, err
		}
		c.snapshot = fmt.Sprintf("%+v %x", *meta, crc32.ChecksumIEEE(must.Get(io.ReadAll(state))))
		state.Close()
	}
	first, last := must.Get(d.Log.FirstIndex()), must.Get(d.Log.LastIndex())
	sum := crc32.NewIEEE()
	for index := first; index <= last && index > 0; index++ {
		var entry hraft.Log
		if err := d.Log.GetLog(index, &entry); err != nil {
			return c, err
		}
		sum.Write(binary.AppendUvarint([]byte{byte(entry.Type)}, entry.Term))
		sum.Write(entry.Data)
	}
	c.log = fmt.Sprintf("%d to %d, %x", first, last, sum.Sum32())
	return c, nil
}

// The functions below make the calls that hashicorp/raft makes.

func setTerm(d *Dir, term uint64) error { return d.Log.SetUint64([]byte("CurrentTerm"), term) }

func vote(d *Dir, candidate string) error {
	term, _ := d.Log.Terms()
	return errors.Join(d.Log.SetUint64([]byte("LastVoteTerm"), term), d.Log.Set([]byte("LastVoteCand"), []byte(candidate)))
}

// appendEntries appends an entry of each size. An odd size is filled with zeros.
func appendEntries(d *Dir, sizes ...int) error {
	term, _ := d.Log.Terms()
	next := max(must.Get(d.Log.LastIndex()), d.Snapshots.Index()) + 1
	var entries []*hraft.Log
	for i, size := range sizes {
		data := bytes.Repeat([]byte{byte((size + 1) % 2 * (size/2%255 + 1))}, size)
		entries = append(entries, &hraft.Log{Index: next + uint64(i), Term: term, Type: hraft.LogNoop, Data: data})
	}
	return d.Log.StoreLogs(entries)
}

func takeSnapshot(d *Dir, index uint64) error {
	term, _ := d.Log.Terms()
	members := hraft.Configuration{Servers: []hraft.Server{{ID: "n1/a", Address: "n1/a@host:7400"}}}
	sink := must.Get(d.Snapshots.Create(1, index, term, members, 1, nil))
	must.Get(sink.Write(bytes.Repeat(binary.LittleEndian.AppendUint64(nil, index), 150)))
	return sink.Close()
}
