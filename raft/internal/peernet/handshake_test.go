package peernet

import (
	"context"
	"encoding/json"
	"net"
	"testing"

	hraft "github.com/hashicorp/raft"
)

// welcomingHost accepts every greeting.
type welcomingHost struct{ id hraft.ServerID }

func (welcomingHost) Format() int { return 1 }

func (welcomingHost) Introduce(*Greeting) {}

func (h welcomingHost) Respond(context.Context, *Greeting) *Reply { return &Reply{ID: h.id} }

func TestRecordedGreetingOpensNothing(t *testing.T) {
	n := New(t.Context(), "n1/id", Config{Secret: []byte("the secret"), Host: welcomingHost{"n1/id"}})
	go func() { _, _ = streamLayer{Network: n}.Accept() }()
	client, server := net.Pipe()
	defer client.Close()
	go func() {
		_, _ = client.Read(make([]byte, maxHandshake)) // the 101, with a new nonce
		_ = json.NewEncoder(client).Encode(Greeting{Proof: n.secrets[0].proof("greeting", "ours", "an old nonce"), Purpose: PurposeRaft, To: n.id})
		_, _ = client.Read(make([]byte, maxHandshake))
	}()
	if n.serverHandshake(server, n.secrets[0], "ours") {
		t.Fatal("Raft took the connection")
	}
}
