package broker

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
)

// A delayed exchange keeps its messages in a queue that no client can use. In a cluster a deduplicating exchange keeps its keys in one too,
// and the transaction log is one.
// A cluster replicates such a queue. Until it has been placed, each node holds its own messages or keys, as a lone node does.
// Those are the queue's leftovers from then on.

const hiddenPrefix = reservedPrefix + "exchange."

func hiddenQueueName(exchange string) string { return hiddenPrefix + exchange }

// IsHiddenQueue reports whether a name is that of an exchange's queue.
func IsHiddenQueue(name string) bool { return strings.HasPrefix(name, hiddenPrefix) }

func hasHiddenQueue(def catalog.Exchange) bool {
	return def.Type == delayedType || def.Type == deduplicatingType || def.Type == transactionLogType
}

func hiddenDefinition(def catalog.Exchange) catalog.Queue {
	id := def.QueueID
	if def.Type != delayedType { // a deduplicating exchange's QueueID is that of its keyStore, and a backup keeps neither kind
		id = RandomID(xxhash.Sum64(binary.LittleEndian.AppendUint64([]byte(def.VHost+"\x00"+def.Name+"\x00"), id)))
	}
	return catalog.Queue{VHost: def.VHost, Name: hiddenQueueName(def.Name), ID: id, Durable: def.Durable}
}

// addHiddenQueue needs mu.
func (v *VHost) addHiddenQueue(x *Exchange) {
	switch x.def.Type {
	case delayedType:
		x.delayQueue = v.newQueue(hiddenDefinition(x.def), policy.Plain, x)
	case transactionLogType:
		x.logQueue = v.newQueue(hiddenDefinition(x.def), policy.Plain, nil)
		x.logQueue.logOf, x.fences = x, new(fences)
	default:
		rules := *policy.Plain
		rules.Deduplicate, rules.MaxLength = true, x.seen.size
		x.keyQueue = v.newQueue(hiddenDefinition(x.def), &rules, nil)
		x.keyQueue.referee = newReferee(x)
	}
	if cluster := v.broker.Cluster(); cluster != nil {
		cluster.QueueAdded(x.hiddenQueue())
	}
}

func (x *Exchange) hiddenQueue() *Queue { return cmp.Or(x.delayQueue, x.keyQueue, x.logQueue) }

// hiddenQueue needs mu. It returns nil if there is none of that name.
func (v *VHost) hiddenQueue(name string) *Queue {
	if exchange, hidden := strings.CutPrefix(name, hiddenPrefix); hidden && v.exchanges[exchange] != nil {
		return v.exchanges[exchange].hiddenQueue()
	}
	return nil
}

// holder returns the exchange to which the queue belongs, or nil.
func (q *Queue) holder() *Exchange {
	if q.referee != nil {
		return q.referee.exchange
	}
	return cmp.Or(q.delayed, q.logOf)
}

// Hidden reports whether the queue belongs to an exchange.
func (q *Queue) Hidden() bool { return q.holder() != nil }

// placed reports whether a cluster has taken a hidden queue over.
func (q *Queue) placed() bool { return q.backend.Load() != nil }

// HiddenQueue returns the queue of an exchange by that queue's name, or nil.
func (b *Broker) HiddenQueue(vhost, name string) *Queue {
	v := b.VHost(vhost)
	if v == nil {
		return nil
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.hiddenQueue(name)
}

// HiddenQueues returns the queues of all exchanges that have one, by vhost and name.
func (b *Broker) HiddenQueues() (all []*Queue) {
	for _, v := range b.vhostsNamed("") {
		start := len(all)
		for _, x := range v.allExchanges() {
			if q := x.hiddenQueue(); q != nil {
				all = append(all, q)
			}
		}
		slices.SortFunc(all[start:], func(a, b *Queue) int { return strings.Compare(a.def.Name, b.def.Name) })
	}
	return all
}

// delayedCount returns how many messages a delayed exchange holds. What another node serves is as last reported.
func (q *Queue) delayedCount() int {
	count := q.local.messages.Len()
	if !q.placed() {
		return count
	}
	if replica := q.Hosted(); replica != nil && replica.Base().messages.Serving() {
		return count + replica.Base().messages.Len()
	}
	depth := q.Backend().Depth()
	return count + depth.Ready.Count + depth.Unacked.Count
}

// HasLeftovers reports whether MoveLeftovers has anything to do. Messages that are due already leave from where they are.
func (q *Queue) HasLeftovers() bool {
	if q.Delays() {
		return q.placed() && q.local.Depth().Ready.Count > 0
	}
	return q.placed() && q.referee != nil && !q.referee.exchange.seen.empty()
}

// MoveLeftovers blocks while it gives the cluster what this node held of a hidden queue before that was placed.
func (q *Queue) MoveLeftovers() error {
	if !q.Delays() {
		return q.referee.moveCachedKeys()
	}
	_, err := q.local.transfer(Selection{}, func(*message.Publishing) *Queue { return q })
	return err
}
