package raft

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Peer is a node's name, and the HOST:PORT at which the others reach it.
type Peer struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	hostPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]{0,252}$`)
)

// CheckName says what is wrong with a node's name, as the rest of a sentence.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("must be 1 to 63 letters, digits, dots, dashes or underscores, such as n1, not %q", name)
	}
	return nil
}

// CheckAddress says what is wrong with a node's address, as the rest of a sentence.
func CheckAddress(address string) error {
	host, port, _ := net.SplitHostPort(address) // an error leaves both empty
	number, _ := strconv.ParseUint(port, 10, 32)
	ip, err := netip.ParseAddr(host)
	switch {
	case number == 0 || number > 65535 || err != nil && !hostPattern.MatchString(host):
		return fmt.Errorf("must be HOST:PORT with no scheme, such as 10.0.0.1:7400, not %q", address)
	case ip.IsUnspecified():
		return fmt.Errorf("must be one that other nodes can dial, not %s", address)
	}
	return nil
}

// ParsePeers reads NAME=HOST:PORT items, with commas or white space between.
func ParsePeers(text string) ([]Peer, error) {
	text = strings.ReplaceAll(text, "\uFEFF", "") // the byte-order mark of a file that Windows saved
	text = regexp.MustCompile(`\s*=\s*`).ReplaceAllString(text, "=")
	var peers []Peer
	for _, item := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		name, address, ok := strings.Cut(item, "=")
		if !ok {
			return nil, fmt.Errorf("want NAME=HOST:PORT, such as n1=10.0.0.1:7400, not %q", item)
		}
		if err := CheckName(name); err != nil {
			return nil, fmt.Errorf("a name %w", err)
		}
		if err := CheckAddress(address); err != nil {
			return nil, fmt.Errorf("the address of %s %w", name, err)
		}
		for _, p := range peers {
			if p.Name == name || p.Address == address {
				return nil, fmt.Errorf("%s=%s and %s=%s: each node needs a name and an address of its own", p.Name, p.Address, name, address)
			}
		}
		peers = append(peers, Peer{Name: name, Address: address})
	}
	if len(peers) > maxMembers {
		return nil, errors.New("a cluster has at most " + strconv.Itoa(maxMembers) + " members")
	}
	return peers, nil
}
