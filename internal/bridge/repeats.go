package bridge

import (
	"crypto/sha256"
	"fmt"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/bridge/client"
)

// deliveryCountHeader is how a quorum queue says how often a message has come back.
const deliveryCountHeader = "x-delivery-count"

// repeats counts, by content, the messages that the target took after the source had taken them back.
// When the source delivers them again, they need only an acknowledgement.
type repeats map[[sha256.Size]byte]int

func (r *repeats) add(m *client.Message) {
	if *r == nil {
		*r = repeats{}
	}
	(*r)[digest(m)]++
}

// has uses up the entry that it finds. Redeliveries come first, so a fresh message ends the search for good.
func (r *repeats) has(m *client.Message) bool {
	if len(*r) == 0 || !m.Redelivered {
		*r = nil
		return false
	}
	key := digest(m)
	if (*r)[key] == 0 {
		return false
	}
	(*r)[key]--
	return true
}

func digest(m *client.Message) (sum [sha256.Size]byte) {
	plain := *m
	edit(&plain, func(p *frame.Properties) bool {
		p.Present |= frame.HasHeaders
		p.Headers = p.Headers.Without(deliveryCountHeader)
		return true
	})
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q%q%q", plain.Exchange, plain.RoutingKey, plain.Properties) // a hash takes every write
	hash.Write(plain.Body)
	hash.Sum(sum[:0])
	return sum
}
