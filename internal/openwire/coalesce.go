package openwire

import "github.com/leveretmq/leveret/internal/openwire/codec"

const noDelayOption = "TcpNoDelayEnabled"

// writeMode is how a client's socket sends small writes.
//
// The client writes each message and each acknowledgement by itself, and a packet for each costs both sides more than
// the message does. It leaves TCP_NODELAY to the negotiation, and applies every WireFormatInfo that it gets. So while it
// streams, we have its kernel gather the writes. To leave it so would add a round trip to each commit and each reply.
type writeMode uint8

const (
	fixed writeMode = iota // not ours to change
	immediate
	coalesced
)

// writeModeOf trusts only the Java client, which gives this name, with a second WireFormatInfo.
func writeModeOf(offer codec.Map) writeMode {
	provider, _ := offer.Get("ProviderName")
	noDelay, _ := offer.Get(noDelayOption)
	if string(provider.Data) == "ActiveMQ" && string(noDelay.Data) == "\x01" {
		return immediate
	}
	return fixed
}

// steerWrites follows a read.
func (c *connection) steerWrites() {
	if c.writes == fixed || c.Ended() || c.Net.Streaming() == (c.writes == coalesced) {
		return
	}
	format := c.server.greeting
	if c.writes == immediate {
		c.writes, format = coalesced, c.server.coalescing
	} else {
		c.writes = immediate
	}
	c.Net.AcknowledgeReads(c.writes == coalesced)
	c.Net.Commit(append(c.Net.Buffer(), format...))
}
