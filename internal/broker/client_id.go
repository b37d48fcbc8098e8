package broker

import (
	"encoding/binary"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/queue"
)

const (
	// clientIDFact starts the name of the fact that says who has a client id. It is stored in catalogs.
	clientIDFact = "client-id/"
	// releaseWait is how long another node gets to free an id, whose connection may just have ended.
	releaseWait = 3 * time.Second
)

// ErrClientIDInUse refuses a ClientID.
var ErrClientIDInUse = errors.New("the client id is in use")

var errNotReleased = &amqperr.Error{Code: frame.ResourceError, Text: "the client id is recorded for another node", Cause: queue.ErrDeleting}

// ClientID asks for a name that only one client of the cluster may have at a time.
type ClientID struct {
	Name string
	// Connection stays the same when a client fails over. With that and the same user, it takes the name from another node.
	Connection string
	// Generated says that no other client would choose the name, so that other nodes need not be asked.
	Generated bool
	// Lost is called if the cluster takes the name away. It must not block.
	Lost func()
}

// clientIDs has those of this node's clients. No other lock is taken under its own.
type clientIDs struct {
	mu   sync.Mutex
	held map[string]*heldID
}

// heldID is a client id on this node. clientIDs.mu guards its flags.
type heldID struct {
	ClientID
	holder idHolder
	// alone says that it was claimed before there was a cluster, and recorded that the cluster has since known of it.
	alone, recorded bool
}

// idHolder is the value of a client id's fact.
type idHolder struct {
	node uint32
	// token tells one claim from the next.
	token uint64
	// identity is the client's connection id and user.
	identity string
}

func (h idHolder) fact(name string) catalog.Fact {
	value := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, h.node), h.token)
	return catalog.Fact{Name: clientIDFact + name, Value: append(value, h.identity...)}
}

// holderOf returns zero for a fact that is missing or deleted.
func holderOf(fact catalog.Fact) idHolder {
	if len(fact.Value) < 12 {
		return idHolder{}
	}
	return idHolder{binary.BigEndian.Uint32(fact.Value), binary.BigEndian.Uint64(fact.Value[4:]), string(fact.Value[12:])}
}

func (b *Broker) idHolder(name string) idHolder {
	fact, _ := catalog.Get(b.catalog, catalog.Fact{Name: clientIDFact + name})
	return holderOf(fact)
}

// ClaimID gives the client an id on this node, until it closes. If it returns a function, the claim
// is good only once that has succeeded. It blocks while it asks the cluster. After any failure the client must close.
func (c *Client) ClaimID(id ClientID) (confirm func() error, err error) {
	b := c.vhost.broker
	ids := &b.clientIDs
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if ids.held[id.Name] != nil {
		return nil, ErrClientIDInUse
	}
	if ids.held == nil {
		ids.held = map[string]*heldID{}
	}
	held := &heldID{ClientID: id}
	ids.held[id.Name], c.heldID = held, held
	if id.Generated {
		return nil, nil
	}
	held.holder = idHolder{token: b.opts.Random(), identity: id.Connection + "\x00" + c.user}
	held.alone = !b.Clustered()
	if held.alone {
		return nil, nil
	}
	return func() error { return b.recordID(held) }, nil
}

func (b *Broker) recordID(held *heldID) error {
	deadline := time.Now().Add(releaseWait)
	return b.agree(func() (Proposal, error) {
		return b.proposeFacts(func(c *change) error {
			other := b.idHolder(held.Name)
			if other.node == 0 || other.node == b.Cluster().Self() || other.identity == held.holder.identity {
				c.putID(held)
				return nil
			}
			if time.Now().Before(deadline) {
				return errNotReleased
			}
			return ErrClientIDInUse
		})
	})
}

func (c *change) putID(held *heldID) {
	holder := held.holder
	holder.node = c.broker.Cluster().Self()
	c.put(holder.fact(held.Name), true)
}

func (c *Client) releaseID() {
	held, b := c.heldID, c.vhost.broker
	if held == nil {
		return
	}
	c.heldID = nil
	b.clientIDs.mu.Lock()
	delete(b.clientIDs.held, held.Name)
	recorded := held.recorded
	b.clientIDs.mu.Unlock()
	if recorded {
		b.eraseID(held.Name)
	}
}

// eraseID frees an id in the background, if it is recorded for a client of this node that has gone.
func (b *Broker) eraseID(name string) {
	b.Cluster().AgreeEventually(func() (Proposal, error) {
		return b.proposeFacts(func(c *change) error {
			if holder := b.idHolder(name); b.isLeftOver(name, holder) {
				c.delete(holder.fact(name), true)
			}
			return nil
		})
	})
}

func (b *Broker) isLeftOver(name string, holder idHolder) bool {
	b.clientIDs.mu.Lock()
	defer b.clientIDs.mu.Unlock()
	held := b.clientIDs.held[name]
	return holder.node == b.Cluster().Self() && (held == nil || held.holder.token != holder.token)
}

// followClientIDs acts on what a change has done to the ids of this node's clients.
func (c *change) followClientIDs() {
	for _, e := range c.edits {
		fact, _ := e.def.(catalog.Fact)
		if name, ok := strings.CutPrefix(fact.Name, clientIDFact); ok {
			c.broker.followID(name, holderOf(fact))
		}
	}
}

func (b *Broker) followID(name string, holder idHolder) {
	b.clientIDs.mu.Lock()
	held := b.clientIDs.held[name]
	kept := held != nil && holder.node != 0 && held.holder.token == holder.token
	lost := held != nil && !kept && (held.recorded || held.alone)
	if kept {
		held.alone, held.recorded = false, true
	}
	b.clientIDs.mu.Unlock()
	if lost {
		held.Lost()
	}
	if !kept && holder.node == b.Cluster().Self() { // its client gave up before the cluster had decided
		b.eraseID(name)
	}
}

// ProposeClientIDs is an Attempt at freeing the ids of nodes that have expired, and those left from this node's earlier runs.
// It also records the ids that were claimed before there was a cluster.
func (b *Broker) ProposeClientIDs(expired func(node uint32) bool) (Proposal, error) {
	return b.proposeFacts(func(c *change) error {
		for _, fact := range catalog.All[catalog.Fact](b.catalog) {
			name, ok := strings.CutPrefix(fact.Name, clientIDFact)
			if holder := holderOf(fact); ok && (expired(holder.node) || b.isLeftOver(name, holder)) {
				c.delete(fact, true)
			}
		}
		for _, held := range b.clientIDs.claimedAlone() {
			if b.idHolder(held.Name).node == 0 {
				c.putID(held)
			}
		}
		return nil
	})
}

func (ids *clientIDs) claimedAlone() (all []*heldID) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	for _, held := range ids.held {
		if held.alone {
			all = append(all, held)
		}
	}
	return all
}
