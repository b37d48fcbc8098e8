package model

import (
	"fmt"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A message is a value. Its slices are shared among copies and never changed.
type message struct {
	body       string
	exchange   string
	keys       []string // the routing key, then CC and BCC
	cc, bcc    []string
	priority   uint8
	persistent bool
	expiration string
	deaths     []death // newest first
	first      death
	last       death
}

type death struct {
	queue, reason, exchange, expiration string
	keys                                []string
	count                               int64
}

// died returns the message with one more death in its history.
func (m message) died(queue, reason string) message {
	keys := slices.Clone(m.keys)
	for _, hidden := range m.bcc {
		if i := slices.Index(keys, hidden); i >= 0 {
			keys = slices.Delete(keys, i, i+1)
		}
	}
	m.last = death{queue: queue, reason: reason, exchange: m.exchange, expiration: m.expiration, keys: keys, count: 1}
	if len(m.deaths) == 0 {
		m.first = m.last
	}
	history := []death{m.last}
	for _, d := range m.deaths {
		if d.queue == queue && d.reason == reason {
			d.count++
			history[0] = d
		} else {
			history = append(history, d)
		}
	}
	m.deaths, m.expiration = history, ""
	return m
}

// cyclesInto reports whether the message has died in queue with no client
// rejecting it since.
func (m message) cyclesInto(queue string) bool {
	for _, d := range m.deaths {
		if d.reason == "rejected" {
			return false
		}
		if d.queue == queue {
			return true
		}
	}
	return false
}

// delivery returns the message as a client receives it, less the times of death.
func (m message) delivery() amqp.Delivery {
	headers := amqp.Table{}
	if len(m.cc) > 0 {
		headers["CC"] = fieldArray(m.cc)
	}
	if len(m.deaths) > 0 {
		var records []any
		for _, d := range m.deaths {
			record := amqp.Table{"queue": d.queue, "reason": d.reason, "exchange": d.exchange, "routing-keys": fieldArray(d.keys), "count": d.count}
			if d.expiration != "" {
				record["original-expiration"] = d.expiration
			}
			records = append(records, record)
		}
		headers["x-death"] = records
		for prefix, d := range map[string]death{"x-first-death-": m.first, "x-last-death-": m.last} {
			headers[prefix+"queue"], headers[prefix+"reason"], headers[prefix+"exchange"] = d.queue, d.reason, d.exchange
		}
	}
	return amqp.Delivery{
		Body: []byte(m.body), Exchange: m.exchange, RoutingKey: m.keys[0], Headers: headers,
		Priority: m.priority, DeliveryMode: deliveryMode(m.persistent), Expiration: m.expiration,
	}
}

func deliveryMode(persistent bool) uint8 {
	if persistent {
		return amqp.Persistent
	}
	return amqp.Transient
}

func fieldArray(values []string) []any {
	array := make([]any, len(values))
	for i, value := range values {
		array[i] = value
	}
	return array
}

// An observation is all that a client sees of one step.
type observation struct {
	code   int      // the reply code that closed the channel, or 0
	events []string // sorted, since delivery tags already give the order that matters
	queues []queueCounts
}

type queueCounts struct {
	name             string
	ready, consumers int
}

func (o observation) String() string {
	text := fmt.Sprintf("\treply code %d, queues %+v\n", o.code, o.queues)
	for _, event := range o.events {
		text += "\t" + event + "\n"
	}
	return text
}

func deliveryEvent(channel int, d amqp.Delivery) string {
	return fmt.Sprintf("channel %d tag %d consumer %q: %s from %q key %q redelivered=%t left=%d priority=%d mode=%d expiration=%q %v",
		channel, d.DeliveryTag, d.ConsumerTag, d.Body, d.Exchange, d.RoutingKey, d.Redelivered,
		d.MessageCount, d.Priority, d.DeliveryMode, d.Expiration, d.Headers)
}

func returnEvent(body, exchange, key string) string {
	return fmt.Sprintf("return of %s from %q key %q", body, exchange, key)
}

func confirmEvent(acked bool) string { return fmt.Sprint("confirm acked=", acked) }
func cancelEvent(tag string) string  { return "broker cancels " + tag }
func countEvent(messages int) string { return fmt.Sprint("message count ", messages) }
