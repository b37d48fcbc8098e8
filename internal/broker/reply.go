package broker

import (
	"encoding/base64"
	"encoding/binary"
	"strings"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
)

// Direct reply-to. A requester consumes from replyName, and gets a queue that
// nothing lists and that only the default exchange reaches, under a name that nobody can guess.
const (
	replyName   = "amq.rabbitmq.reply-to"
	replyPrefix = replyName + ".g1"
)

func isReplyName(name string) bool {
	return name == replyName || strings.HasPrefix(name, replyName+".")
}

var replyAddressLength = len(UniqueName(replyPrefix))

// isReplyAddress reports whether a key looks like one that this broker handed out.
func isReplyAddress(key []byte) bool {
	return len(key) == replyAddressLength && string(key[:len(replyPrefix)]) == replyPrefix
}

func (s *Session) openReplyQueue(sub Subscription) (*Queue, error) {
	if s.replies != nil {
		return nil, amqperr.Preconditionf("reply consumer already set")
	}
	if !sub.AutoAck {
		return nil, amqperr.Preconditionf("reply consumer cannot acknowledge")
	}
	v := s.client.vhost
	c := v.broker.cluster.Load()
	def := catalog.Queue{VHost: v.name, Name: UniqueName(replyPrefix), ID: v.newQueueID(false), AutoDelete: true}
	if c != nil {
		address := decodeReplyAddress([]byte(def.Name))
		binary.BigEndian.PutUint32(address[8:], c.self)
		def.Name, def.ID = replyPrefix+base64.RawURLEncoding.EncodeToString(address[:]), replyID(address)
	}
	s.replies, s.replyAddress = v.newQueue(def, plainRules), []byte(def.Name)
	v.mu.Lock()
	defer v.mu.Unlock()
	if c != nil {
		c.enter(s.replies, catalog.Placement{Home: c.self})
	}
	v.replies[def.Name] = s.replies
	return s.replies, nil
}

// In a cluster, an address holds its queue's id and then its node's. No other queue's id has both top bits.
func replyID(address [16]byte) uint64 { return 3<<62 | binary.BigEndian.Uint64(address[:]) }

func decodeReplyAddress(key []byte) (address [16]byte) {
	_, _ = base64.RawURLEncoding.Decode(address[:], key[len(replyPrefix):]) // a bad one names no queue
	return address
}

// replyStub returns a stub for an address that another node has handed out, or nil.
func (v *VHost) replyStub(key []byte) *Queue {
	c := v.broker.cluster.Load()
	if c == nil || !isReplyAddress(key) {
		return nil
	}
	address := decodeReplyAddress(key)
	node := binary.BigEndian.Uint32(address[8:])
	if node == c.self || c.forgotten(node) {
		return nil
	}
	q := &Queue{vhost: v, def: catalog.Queue{VHost: v.name, Name: string(key), ID: replyID(address)}}
	q.queue = q
	q.away.Store(true)
	q.placement.Store(&placement{Placement: catalog.Placement{Home: node}})
	return q
}

// checkReplyQueue answers a declare, by which a responder can ask whether the requester still listens.
func (c *Client) checkReplyQueue(name string) (QueueStatus, error) {
	v := c.vhost
	if q := v.replyStub([]byte(name)); q != nil {
		answer, err := c.ask(q, &request{Op: opStatus})
		return answer.Status, err
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	if name != replyName && v.replies[name] == nil {
		return QueueStatus{}, v.queueName(name).NotFound()
	}
	return QueueStatus{Name: name, Consumers: 1}, nil
}
