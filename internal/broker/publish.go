package broker

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/store"
)

// Publishing is a message on its way in. The broker copies what it needs of it.
type Publishing struct {
	store.Message
	// Decoded is Properties, decoded. Publish may rewrite both.
	Decoded frame.Properties
	// Token is the caller's name for the message, for a Refusal.
	Token uint64
	// Mandatory says that the caller returns the message if it has no route. Only the counters care.
	Mandatory bool
	// Delay is how many milliseconds it waits in each of its queues before it can be delivered.
	Delay int64

	ttl      int64
	moreKeys [][]byte // from CC and BCC
}

// What the broker keeps in a message's hidden table.
const (
	hiddenKeys  = "keys" // its routing keys after the first
	hiddenBlind = "bcc"  // those that no consumer may see
	hiddenDied  = "died" // its x-death header is the broker's own
)

// Publish checks a message, and reports whether it was routed to any queue.
// It is stored at the Worker's next Commit, or in a transaction at the session's.
func (s *Session) Publish(w *Worker, p *Publishing) (routed bool, err error) {
	if s.tx != nil {
		return s.publishInTransaction(w, p)
	}
	return s.publish(w, p)
}

func (s *Session) publish(w *Worker, p *Publishing) (routed bool, err error) {
	v := s.client.vhost
	w.route.enter(v)
	if s.exchange == nil || s.version != v.version || s.exchange.def.Name != string(p.Exchange) {
		if err := s.resolveExchange(p.Exchange); err != nil {
			return false, err
		}
	}
	p.ttl, p.moreKeys = unlimited, p.moreKeys[:0]
	if p.Protocol == 0 { // other protocols may bring a hidden table
		p.Hidden = nil
	}
	if p.Decoded.Present&(frame.HasReplyTo|frame.HasExpiration|frame.HasHeaders|frame.HasUserID) != 0 {
		if err := s.interpret(p); err != nil {
			return false, err
		}
	}
	if s.guard != nil || len(p.Body) > v.broker.opts.MaxMessageSize {
		if err := cmp.Or(v.broker.CheckMessageSize(uint64(len(p.Body))), s.guard.checkMessage(p)); err != nil {
			return false, err
		}
	}
	w.route.find(s.exchange, p, w.now)
	t := w.tallies.publishes(s, s.exchange)
	t.published, t.enqueued = t.published+1, t.enqueued+len(w.route.queues)
	if len(w.route.queues) > 0 {
		w.stage(p)
	} else if !w.route.routed {
		t.unroutable(p)
	}
	if s.traced {
		s.tracePublish(w, p)
	}
	return w.route.routed, nil
}

func (s *Session) resolveExchange(name []byte) error {
	v := s.client.vhost
	x := v.exchanges[string(name)]
	if s.client.funnel != "" {
		x = s.client.funnelAs(name)
	} else if x == nil {
		return cmp.Or(s.client.CheckExchangeAccess(Write, string(name)), v.exchangeName(string(name)).notFound())
	}
	guard, err := s.permit(x)
	if err != nil {
		return err
	}
	if x.def.Internal {
		return Errorf(frame.AccessRefused, "cannot publish to internal %s", v.exchangeName(x.def.Name))
	}
	s.exchange, s.guard, s.traced = x, guard, v.settings.Load().tracing
	return nil
}

// interpret acts on the few properties that mean something to the broker.
func (s *Session) interpret(p *Publishing) (err error) {
	d := &p.Decoded
	if string(d.ReplyTo) == replyName {
		if s.replies == nil {
			return preconditionf("fast reply consumer does not exist")
		}
		d.ReplyTo = s.replyAddress
		s.rewritten = d.Append(s.rewritten[:0])
		p.Properties = s.rewritten
	}
	if d.Present&frame.HasExpiration != 0 {
		p.ttl, err = parseExpiration(d.Expiration)
		if err != nil {
			return err
		}
	}
	if bytes.Contains(d.Headers, []byte("CC")) { // far quicker than walking the table
		if err := p.readCopies(); err != nil {
			return err
		}
	}
	user := s.client.user
	if d.Present&frame.HasUserID != 0 && string(d.UserID) != user && !s.client.rights().impersonator {
		return preconditionf("user_id property set to '%s' but authenticated user was '%s'", d.UserID, user)
	}
	return nil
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
	case ttl > maxTTL:
		why = "{value_too_large," + string(text) + "}"
	default:
		return ttl, nil
	}
	return 0, preconditionf("invalid expiration '%s': %s", text, why)
}

// readCopies takes the further routing keys from the CC and BCC headers, and hides BCC.
func (p *Publishing) readCopies() error {
	hidden := slices.Clip(frame.Table(p.Hidden))
	for _, name := range [...]string{"CC", "BCC"} {
		list, ok := p.Decoded.Headers.Get(name)
		if !ok {
			continue
		}
		if list.Kind != 'A' {
			return preconditionf(`invalid message: {unacceptable_type_in_header,"%s",%s}`, name, list.TypeName())
		}
		p.moreKeys = appendTexts(p.moreKeys, list)
		if name == "BCC" {
			hidden = frame.AppendField(hidden, hiddenBlind, list)
			p.Decoded.Headers = p.Decoded.Headers.Without(name)
			p.Properties = p.Decoded.Append(nil)
		}
	}
	if len(p.moreKeys) > 0 {
		p.Hidden = frame.AppendField(hidden, hiddenKeys, textArray(p.moreKeys))
	}
	return nil
}

func appendTexts(texts [][]byte, list frame.Value) [][]byte {
	for item := range list.Items() {
		if item.Kind == 'S' {
			texts = append(texts, item.Data)
		}
	}
	return texts
}

func textValue(text []byte) frame.Value { return frame.Value{Kind: 'S', Data: text} }

func textArray(texts [][]byte) frame.Value {
	items := make([]frame.Value, len(texts))
	for i, text := range texts {
		items[i] = textValue(text)
	}
	return frame.Array(items...)
}

// reopen makes a stored message ready to be routed again.
func (p *Publishing) reopen() error {
	keys, _ := frame.Table(p.Hidden).Get(hiddenKeys)
	p.ttl, p.moreKeys = unlimited, appendTexts(p.moreKeys[:0], keys)
	return p.Decoded.Decode(p.Properties)
}
