package peernet

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/picketlock/picket/raft/internal/nodeid"
)

const errSecret = refusal("the two nodes do not have the same --cluster-secret-file")

// secret is one form of the cluster secret.
type secret []byte

// secrets returns each secret as it was saved, and then with LF and with CRLF
// line ends if those differ. An editor or git may have changed the line ends in
// one node's file, and the release before format 2 proves exactly the bytes that
// it has. So a node tries, and accepts, every form.
func (n *Network) secrets() (forms []secret) {
	for _, saved := range n.config.Secrets() {
		lf := bytes.ReplaceAll(saved, []byte("\r\n"), []byte("\n"))
		crlf := bytes.ReplaceAll(lf, []byte("\n"), []byte("\r\n"))
		for _, form := range []secret{saved, lf, crlf} {
			if !slices.ContainsFunc(forms, func(known secret) bool { return bytes.Equal(known, form) }) {
				forms = append(forms, form)
			}
		}
	}
	return forms
}

// proof shows, for one step of a protocol, that its sender has the secret.
func (s secret) proof(step string, nonces ...string) string {
	mac := hmac.New(sha256.New, s)
	fmt.Fprintf(mac, "%s %s %q", protocol, step, nonces)
	return hex.EncodeToString(mac.Sum(nil))
}

func (s secret) proves(proof, step string, nonces ...string) bool {
	return hmac.Equal([]byte(proof), []byte(s.proof(step, nonces...)))
}

// provenSecret returns the form of the secret with which a proof was made.
func (n *Network) provenSecret(proof, step string, nonces ...string) (secret, bool) {
	for _, s := range n.secrets() {
		if s.proves(proof, step, nonces...) {
			return s, true
		}
	}
	return nil, false
}

// ForwardProof returns what marks an HTTP request as forwarded by this node of a
// cluster. Like an API key, it is the same for every request, and only TLS hides
// it. It opens no Raft connection.
func (n *Network) ForwardProof(cluster string) string {
	var proofs []string
	for _, s := range n.secrets() {
		proofs = append(proofs, s.proof("forward", cluster, nodeid.Name(n.id)))
	}
	return strings.Join(proofs, ",")
}

// CheckForwardProof reports whether proof is the named node's ForwardProof.
func (n *Network) CheckForwardProof(cluster, name, proof string) bool {
	const maxProofs = 16
	for _, one := range strings.SplitN(proof, ",", maxProofs) {
		if _, ok := n.provenSecret(one, "forward", cluster, name); ok {
			return true
		}
	}
	return false
}
