package load

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	// batchBytes is the most that one write carries, unless one message is larger.
	batchBytes = 256 << 10
	// poolBytes is far more than a block of compressed storage can see at once.
	poolBytes = 16 << 20
	// keyBlanks is the part of a routing key that changes with every message.
	keyBlanks = "____.____.____"
)

// route says how one message is published.
type route struct {
	exchange, key string
	stream        uint32
	priority      uint8
	ttl           time.Duration
	kept          bool // no consumer will receive it
	changingKey   bool // key holds keyBlanks
	mandatory     bool
	headers       []header
}

type header struct{ name, value string }

// slot is one encoded message in a ring.
type slot struct {
	start, body, end int // offsets of its head, what appendBody wrote and its end
	stamp            int // offset of the body itself
	key              int // offset of keyBlanks, or zero
	stream           uint32
	kept             bool
	wait             time.Duration // how long after its publish it is due
}

// ring is messages encoded once, to be patched and sent over and over.
type ring struct {
	frames []byte
	slots  []slot
}

// newRing encodes whole cycles of routes, until it holds the largest batch that
// the settings allow.
func newRing(s Spec, cycle []route, protocol encoder, bodies *bodyPool) ring {
	batch := batchBytes
	for _, limit := range []int{s.Window, s.Confirms} {
		if limit > 0 {
			batch = min(batch, limit)
		}
	}
	var r ring
	for len(r.slots) < batch && len(r.frames) < batchBytes {
		for _, to := range cycle {
			r.add(s, to, protocol, bodies.next())
		}
	}
	return r
}

func (r *ring) add(s Spec, to route, protocol encoder, body []byte) {
	at := slot{start: len(r.frames), stream: to.stream, kept: to.kept, wait: to.ttl + s.Delay}
	r.frames = protocol.appendHead(r.frames, s, to)
	if to.changingKey {
		at.key = bytes.LastIndex(r.frames, []byte(keyBlanks))
	}
	at.body = len(r.frames)
	r.frames, at.stamp = protocol.appendBody(r.frames, body)
	at.end = len(r.frames)
	r.slots = append(r.slots, at)
}

// putKey fills in keyBlanks with three words that no other n below 1<<48 gives.
func putKey(key []byte, n uint64) {
	const digits = "0123456789abcdef"
	n *= 0x9E3779B97F4B // odd, so it changes every word and still never repeats
	for ; len(key) > 0; key, n = key[min(5, len(key)):], n>>16 {
		key[3], key[2], key[1], key[0] = digits[n&15], digits[n>>4&15], digits[n>>8&15], digits[n>>12&15]
	}
}

// bodyPool hands out successive pieces of text as bodies, and starts again at its end.
type bodyPool struct {
	text     []byte
	size, at int
}

// newBodyPool makes at least span bytes of noise, or of JSON records.
func newBodyPool(s Spec, span int) *bodyPool {
	span = max(span, s.Size)
	source := rand.NewChaCha8([32]byte{})
	if !s.Compressible {
		text := make([]byte, span)
		_, _ = source.Read(text) // never fails
		return &bodyPool{text: text, size: s.Size}
	}
	random := rand.New(source)
	statuses := []string{"created", "paid", "shipped", "delivered", "refunded"}
	var text []byte
	for len(text) < span {
		text = fmt.Appendf(text,
			`{"order_id":"%016x","customer_id":%d,"status":%q,"currency":"EUR","created_at":"2026-03-14T09:%02d:%02dZ",`+
				`"items":[{"sku":"SKU-%05d","quantity":%d,"unit_price":%d.99}],"shipping":{"method":"standard","country":"NL"}}`,
			random.Uint64(), random.IntN(1e6), statuses[random.IntN(len(statuses))], random.IntN(60), random.IntN(60),
			random.IntN(1e5), 1+random.IntN(9), random.IntN(200))
	}
	return &bodyPool{text: text, size: s.Size}
}

// next returns a body that borrows the pool.
func (p *bodyPool) next() []byte {
	if p.at+p.size > len(p.text) {
		p.at = 0
	}
	p.at += p.size
	return p.text[p.at-p.size : p.at]
}
