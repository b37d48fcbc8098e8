package ctl

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	// mostPasses bounds the passes over the queues, which never stay empty while publishers run.
	mostPasses = 8
	// countsAge is how long RabbitMQ may take to report a quorum queue's true count: two of its five-second ticks.
	countsAge = 11 * time.Second
	// quorumDeliveryLimit is the default.
	quorumDeliveryLimit = 20
)

// sourceQueue is a queue of the other broker. Its count may be some seconds old.
type sourceQueue struct {
	VHost, Name, Type string
	Exclusive         bool
	AutoDelete        bool `json:"auto_delete"`
	Messages          int64
	// RabbitMQ writes an empty object as a list.
	Arguments any
	Policy    any `json:"effective_policy_definition"`
}

func (q sourceQueue) String() string { return fmt.Sprintf("queue '%s' in vhost '%s'", q.Name, q.VHost) }

// deliveryLimit is negative for none.
func (q sourceQueue) deliveryLimit() int64 {
	arguments, _ := q.Arguments.(object)
	policy, _ := q.Policy.(object)
	limit, set := int64(-1), false
	for _, value := range []any{arguments["x-delivery-limit"], policy["delivery-limit"]} {
		number, _ := value.(json.Number)
		n, err := number.Int64()
		if err == nil && (limit < 0 || n >= 0 && n < limit) {
			limit, set = n, true
		}
	}
	if !set && q.Type == "quorum" {
		return quorumDeliveryLimit
	}
	return limit
}

// whyUnmovable says why a queue's messages cannot move, and what to do.
func (m *migration) whyUnmovable(q sourceQueue) string {
	arguments, _ := q.Arguments.(object)
	switch {
	case q.Type == "stream":
		return "Leveret has no streams; delete it when it has been read"
	case q.Exclusive:
		return "it belongs to a client's connection; let that client take them"
	case strings.HasPrefix(q.Name, "amq."):
		return "its name was made for one client; consume or shovel them"
	case servesLinkOf(m.cluster, q.Name, arguments):
		return "it is the backlog of that broker's own federation link; let the link take them"
	}
	return ""
}

// listQueues leaves out those that have failed, since each new try would count toward their messages' delivery limit.
func (m *migration) listQueues() (queues []sourceQueue, err error) {
	// Without statistics, RabbitMQ answers from the queues themselves, and also when its statistics are off or failing.
	err = m.read(&queues, "queues", url.Values{"disable_stats": {"true"}, "enable_queue_totals": {"true"}})
	return slices.DeleteFunc(queues, func(q sourceQueue) bool { return !m.covers(q.VHost) || m.failed[q.String()] }), err
}

func (m *migration) covers(vhost string) bool { return !m.given("vhost") || vhost == m.vhost }

func (m *migration) previewMessages() error {
	queues, err := m.listQueues()
	if err != nil {
		return err
	}
	for _, q := range queues {
		if why := m.whyUnmovable(q); why != "" {
			m.announce("Would leave %v, with about %d messages: %s", q, q.Messages, why)
		} else if q.Messages > 0 {
			m.moved += q.Messages
			m.announce("Would move about %d messages of %v", q.Messages, q)
		}
	}
	m.say("Would move about %d messages from %s://%s. Nothing has changed.", m.moved, m.amqp.Scheme, m.amqp.Host)
	return nil
}

// moveMessages passes over the queues until it has twice in a row moved nothing. Once is not enough,
// because a message may be dead-lettered from a queue that the pass has yet to reach into one that it has left.
func (m *migration) moveMessages() error {
	idle := 0
	for pass := 0; pass < mostPasses && idle < 2; pass++ {
		queues, err := m.listQueues()
		if err != nil {
			return err
		}
		before := m.moved
		clear(m.ready)
		for _, q := range queues {
			if err := m.moveQueue(q); err != nil {
				return err
			}
		}
		idle++
		if m.moved > before {
			idle = 0
		}
	}
	return m.conclude(idle > 0)
}

// pulled is a line of the node's answer to a pull.
type pulled struct {
	Moved, Left, Returned, Republished int64
	Blocked, Behind, Done              bool
	Error                              string
}

// moveQueue returns an error only if the other queues would fail too.
func (m *migration) moveQueue(q sourceQueue) error {
	if m.whyUnmovable(q) != "" {
		return nil
	}
	last, err := m.pull(q)
	m.moved += last.Moved
	m.ready[q.String()] = last.Left
	switch {
	case refusedWith(err, http.StatusNotFound):
		last.Error = "there is no such queue here"
	case refusedWith(err, http.StatusUnauthorized):
		return m.explainLogin(err)
	case err != nil:
		return err
	}
	if last.Moved > 0 {
		m.announce("Moved %d messages of %v; %d are left", last.Moved, q, last.Left)
	}
	if last.Error == "" {
		return nil
	}
	m.failed[q.String()] = true
	m.warn("Cannot move %v: %s", q, last.Error)
	if counted := last.Returned - last.Republished; counted > 0 && q.deliveryLimit() >= 0 {
		m.warn("  %d messages went back, which counts toward their delivery limit of %d.", counted, q.deliveryLimit())
	}
	if last.Republished > 0 {
		m.warn("  %d messages were at their delivery limit, and have been published anew to the end of that queue.", last.Republished)
	}
	return nil
}

func (m *migration) pull(q sourceQueue) (last pulled, err error) {
	from := m.amqp
	from.Path, from.RawPath = "/"+q.VHost, "/"+strings.ReplaceAll(url.PathEscape(q.VHost), "@", "%40")
	err = m.send(request{
		method: http.MethodPost, path: []string{"queues", q.VHost, q.Name, "pull"},
		body: object{"uri": from.String(), "auto_delete": q.AutoDelete, "delivery_limit": q.deliveryLimit()},
		stream: func(lines *json.Decoder) error {
			for !last.Done {
				if err := lines.Decode(&last); err != nil {
					return errors.Join(errUnreachable, cmp.Or(m.ctx.Err(), err))
				}
				switch {
				case last.Done:
				case last.Blocked:
					m.announce("  %v: waiting for an alarm here to clear", q)
				case last.Behind:
					m.announce("  %v: waiting for another run of migrate", q)
				default:
					m.announce("  %v: %d of %d", q, last.Moved, last.Moved+last.Left)
				}
			}
			return nil
		},
	})
	return last, err
}

// queuesWithMessages waits for counts that may be out of date. Only those show what consumers hold.
func (m *migration) queuesWithMessages() ([]sourceQueue, error) {
	for deadline := time.Now().Add(countsAge); ; {
		queues, err := m.listQueues()
		for i, q := range queues {
			queues[i].Messages = max(q.Messages, m.ready[q.String()])
		}
		queues = slices.DeleteFunc(queues, func(q sourceQueue) bool { return q.Messages == 0 })
		stale := slices.ContainsFunc(queues, func(q sourceQueue) bool { return q.Type == "quorum" && m.ready[q.String()] == 0 })
		if err != nil || !stale || time.Now().After(deadline) {
			return queues, err
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-m.ctx.Done():
			return nil, m.ctx.Err()
		}
	}
}

// reportLeft names each place on the other broker that still has messages, and returns how many they have.
func (m *migration) reportLeft() (left int64, err error) {
	queues, err := m.queuesWithMessages()
	if err != nil {
		return 0, err
	}
	for _, q := range queues {
		left += q.Messages
		m.warn("%d messages are left in %v: %s.", q.Messages, q, cmp.Or(m.whyUnmovable(q), "a consumer holds them, or they have just come"))
	}
	var exchanges []struct {
		VHost, Name string
		Delayed     int64 `json:"messages_delayed"`
	}
	if err := m.read(&exchanges, "exchanges", url.Values{"disable_stats": {"true"}}); err != nil {
		return 0, err
	}
	for _, x := range exchanges {
		if x.Delayed > 0 && m.covers(x.VHost) {
			left += x.Delayed
			m.warn("%d messages are left in exchange '%s' in vhost '%s': they can move when their delay is over.", x.Delayed, x.Name, x.VHost)
		}
	}
	return left, nil
}

func (m *migration) conclude(atRest bool) error {
	left, err := m.reportLeft()
	switch {
	case len(m.failed) > 0:
		return fail(exitUnavailable, "Moved %d messages, and failed on %d queues, which keep the rest. Run this again when that is fixed.", m.moved, len(m.failed))
	case err != nil:
		return err
	case left > 0:
		return fail(exitTimeout, "Moved %d messages, and %d are left. See to those, and run this again.", m.moved, left)
	case !atRest:
		return fail(exitTimeout, "Moved %d messages, and more keep coming, as when publishers still run. Run this again.", m.moved)
	}
	m.say("Moved %d messages. None is left.", m.moved)
	return nil
}
