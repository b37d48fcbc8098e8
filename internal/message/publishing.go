package message

import (
	"math"
	"slices"
	"strconv"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

const (
	// Persistent is the delivery mode of a message that must survive a restart.
	Persistent = 2
	// MaxTTL is RabbitMQ's limit on any time in milliseconds: ten years.
	MaxTTL = 315_360_000_000
	// NoTTL is the TTL of a message that does not expire.
	NoTTL = math.MaxInt64
)

// Publishing is a message on its way into queues. The broker copies what it needs of it.
type Publishing struct {
	Message
	// Decoded is the message's view, which its front end fills in. A publish may change it, and the Message with it.
	Decoded frame.Properties
	// Token is the caller's name for the message, by which a queue refuses it.
	Token uint64
	// Mandatory says that the caller returns the message if it has no route.
	Mandatory bool
	// Delay is how many milliseconds it waits in each of its queues before it can be delivered.
	Delay int64

	// The broker fills in the rest.
	TTL      int64
	MoreKeys [][]byte // from CC and BCC
	// Deaths is the history of a message that has just become a dead letter.
	Deaths Deaths

	space []byte // for the broker's changes to it
}

// Recycle lets the changes to the next message use the memory of those so far, to which nothing may still refer.
func (p *Publishing) Recycle() { p.space = p.space[:0] }

// room returns an empty buffer for a change that takes about size bytes.
func (p *Publishing) room(size int) []byte {
	if cap(p.space)-len(p.space) < size {
		p.space = make([]byte, 0, size+2*cap(p.space))
	}
	start := len(p.space)
	p.space = p.space[:start+size]
	return p.space[start : start : start+size]
}

// encodeView follows a change to the decoded properties.
func (p *Publishing) encodeView() {
	p.SetView(p.Decoded.Append(p.room(len(p.View()) + len(p.Decoded.Headers) + 4)))
}

// Reset forgets what the broker made of the last message, for a front end uses one Publishing for many.
func (p *Publishing) Reset() {
	p.TTL, p.MoreKeys = NoTTL, p.MoreKeys[:0]
	if p.Format == AMQP091 { // other formats bring annotations of their own
		p.Annotations = nil
	}
}

// Reopen makes a stored message ready to be routed again. It has no TTL until ReadTTL.
func (p *Publishing) Reopen() error {
	keys, _ := p.Annotation(annotationKeys)
	p.TTL, p.MoreKeys, p.Deaths = NoTTL, appendTexts(p.MoreKeys[:0], keys), p.Deaths[:0]
	return p.Decoded.Decode(p.View())
}

// ReadTTL takes the TTL from the expiration property, if there is one.
func (p *Publishing) ReadTTL() (err error) {
	if p.Decoded.Present&frame.HasExpiration != 0 {
		p.TTL, err = parseExpiration(p.Decoded.Expiration)
	}
	return err
}

func parseExpiration(text []byte) (int64, error) {
	start := 0
	if len(text) > 0 && (text[0] == '+' || text[0] == '-') {
		start = 1
	}
	end := start
	for end < len(text) && '0' <= text[end] && text[end] <= '9' {
		end++
	}
	ttl, _ := strconv.ParseInt(string(text[:end]), 10, 64) // out of range gives the nearest value, which fails below
	var why string
	switch {
	case end == start:
		why = "no_integer"
	case end < len(text):
		why = `{leftover_string,"` + string(text[end:]) + `"}`
	case ttl < 0:
		why = "{value_negative," + string(text) + "}"
	case ttl > MaxTTL:
		why = "{value_too_large," + string(text) + "}"
	default:
		return ttl, nil
	}
	return 0, amqperr.Preconditionf("invalid expiration '%s': %s", text, why)
}

// ReadCopies takes the further routing keys from the CC and BCC headers, and hides BCC.
func (p *Publishing) ReadCopies() error {
	for _, name := range [...]string{"CC", "BCC"} {
		list, ok := p.Decoded.Headers.Get(name)
		if !ok {
			continue
		}
		if list.Kind != 'A' {
			return amqperr.Preconditionf(`invalid message: {unacceptable_type_in_header,"%s",%s}`, name, list.TypeName())
		}
		p.MoreKeys = appendTexts(p.MoreKeys, list)
		if name == "BCC" {
			p.Annotations = frame.AppendField(slices.Clip(p.Annotations), annotationBCC, list)
			p.Decoded.Headers = p.Decoded.Headers.Without(name)
			p.SetView(p.Decoded.Append(nil))
		}
	}
	if len(p.MoreKeys) > 0 {
		p.Annotations = frame.AppendField(slices.Clip(p.Annotations), annotationKeys, TextArray(p.MoreKeys))
	}
	return nil
}
