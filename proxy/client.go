package proxy

import (
	"bytes"

	"github.com/sluice-proxy/sluice/proxy/internal/clientip"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// identifyClient finds the client's address, and drops the fields that must not
// go further. Every later phase thus sees what the upstream will see.
func (r *request) identifyClient() {
	in, trusted := r.in, r.site.TrustedProxies
	r.address = clientip.Resolve(in, trusted, r.site.ClientIPHeader)
	if !trusted.Contains(in.Peer) && clientip.DropForwarding(&in.Fields, r.site.ClientIPHeader) {
		r.hintAtTrustedProxies()
	}
	if in.Fields.Lists("Connection", "upgrade") {
		r.upgrade = in.Fields.Get("Upgrade")
	}
	r.trailers = in.Fields.Lists("TE", "trailers")
	in.Fields.DropHopByHop()
	r.host = r.arena.Keep(message.AppendLower(r.arena.Room(), hostName(in.Host)))
}

func (r *request) hintAtTrustedProxies() {
	if peer := r.in.Peer; (peer.IsPrivate() || peer.IsLoopback()) && !r.server.hinted.Swap(true) {
		r.log.Warn("forwarding headers from an untrusted peer are replaced; if it is your proxy, add it to trusted_proxies",
			"server", r.site.Name, "peer", peer.String())
	}
}

// hostName cuts off a port and a final dot.
func hostName(host []byte) []byte {
	address := max(bytes.IndexByte(host, ']'), 0) // an IPv6 one has colons of its own
	if colon := bytes.IndexByte(host[address:], ':'); colon >= 0 {
		host = host[:address+colon]
	}
	return bytes.TrimSuffix(host, []byte("."))
}
