package peernet

import (
	"fmt"
	"net"

	hraft "github.com/hashicorp/raft"

	"github.com/picketlock/picket/raft/internal/nodeid"
)

// FormatError says that a peer runs a release that cannot read the cluster's format.
type FormatError struct {
	Name string
	// MaxFormat is the highest format that the peer reads, and Format the one it needs.
	MaxFormat, Format int
}

// Error reads the same on either node, since the peer prints it too.
func (e *FormatError) Error() string {
	return fmt.Sprintf("the cluster has switched to format %d, and the release on %s reads only format %d: run the newer release on %[2]s",
		e.Format, e.Name, e.MaxFormat)
}

// checkFormat returns a FormatError if a peer cannot read a format.
func checkFormat(id hraft.ServerID, maxFormat, format int) error {
	if maxFormat < format {
		return &FormatError{Name: nodeid.Name(id), MaxFormat: maxFormat, Format: format}
	}
	return nil
}

// highestFormat returns the highest format among entries, or zero. The first
// byte of a command's entry is its format.
func highestFormat(entries []*hraft.Log) (format int) {
	for _, entry := range entries {
		if entry.Type == hraft.LogCommand && len(entry.Data) > 0 {
			format = max(format, int(entry.Data[0]))
		}
	}
	return format
}

// olderPeerConn is a connection to a peer that reads fewer formats than this node.
//
// Invariant: a peer is never sent an entry or a snapshot that it cannot read. A
// node may go back to an older release just as the switch is proposed. If that
// program stored the switch, it would refuse its own folder from then on, even
// if the switch never committed. The check is on the connection, because only a
// connection is tied to one run of one program.
type olderPeerConn struct {
	net.Conn
	id        hraft.ServerID
	maxFormat int
	needed    func(hraft.ServerID) int
}

func (c olderPeerConn) Write(p []byte) (int, error) {
	if err := checkFormat(c.id, c.maxFormat, c.needed(c.id)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
