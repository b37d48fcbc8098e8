package broker

import (
	"encoding/base64"
	"encoding/binary"
	"strings"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/queue"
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

// IsReply reports whether the queue is one of direct reply-to.
func (q *Queue) IsReply() bool { return isReplyName(q.def.Name) }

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
	c := v.broker.Cluster()
	def := catalog.Queue{VHost: v.name, Name: UniqueName(replyPrefix), ID: v.broker.newQueueID(false), AutoDelete: true}
	if c != nil {
		address := decodeReplyAddress([]byte(def.Name))
		binary.BigEndian.PutUint32(address[8:], c.Self())
		def.Name, def.ID = replyPrefix+base64.RawURLEncoding.EncodeToString(address[:]), replyID(address)
	}
	s.replies, s.replyAddress = v.newQueue(def, policy.Plain, nil), []byte(def.Name)
	v.mu.Lock()
	defer v.mu.Unlock()
	if c != nil {
		c.QueueAdded(s.replies)
	}
	v.replies[def.Name] = s.replies
	return s.replies, nil
}

// removeReplyQueue is the deletion of one, which no definition has to follow.
func (v *VHost) removeReplyQueue(q *Queue) {
	v.mu.Lock()
	delete(v.replies, q.def.Name)
	v.mu.Unlock()
	q.destroy()
}

// In a cluster, an address holds its queue's id and then its node's. No other queue's id has both top bits.
const replyBits = 3 << 62

func replyID(address [16]byte) uint64 { return replyBits | binary.BigEndian.Uint64(address[:]) }

// IsReplyID reports whether an id in a cluster is that of a direct reply-to queue.
func IsReplyID(id uint64) bool { return id&replyBits == replyBits }

func decodeReplyAddress(key []byte) (address [16]byte) {
	_, _ = base64.RawURLEncoding.Decode(address[:], key[len(replyPrefix):]) // a bad one names no queue
	return address
}

// remoteReplyQueue returns a way to an address that another node has handed out, or nil.
func (v *VHost) remoteReplyQueue(key []byte) *Queue {
	c := v.broker.Cluster()
	if c == nil || !isReplyAddress(key) {
		return nil
	}
	address := decodeReplyAddress(key)
	q := &Queue{vhost: v, def: catalog.Queue{VHost: v.name, Name: string(key), ID: replyID(address)}}
	backend := c.ReplyBackend(q, binary.BigEndian.Uint32(address[8:]))
	if backend == nil {
		return nil
	}
	q.queue = q
	q.backend.Store(&backend)
	return q
}

// checkReplyQueue answers a declare, by which a responder can ask whether the requester still listens.
func (c *Client) checkReplyQueue(name string) (QueueStatus, error) {
	v := c.vhost
	if q := v.remoteReplyQueue([]byte(name)); q != nil {
		var status queue.Status
		err := c.manage(q, func(backend Backend) (err error) {
			status, err = backend.Status(false)
			return err
		})
		return QueueStatus{Name: name, Ready: status.Ready, Consumers: status.Consumers}, err
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	if name != replyName && v.replies[name] == nil {
		return QueueStatus{}, v.queueName(name).NotFound()
	}
	return QueueStatus{Name: name, Consumers: 1}, nil
}
