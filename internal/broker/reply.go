package broker

import (
	"strings"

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
		return nil, preconditionf("reply consumer already set")
	}
	if !sub.AutoAck {
		return nil, preconditionf("reply consumer cannot acknowledge")
	}
	v := s.client.vhost
	def := catalog.Queue{VHost: v.name, Name: UniqueName(replyPrefix), ID: v.newQueueID(false), AutoDelete: true}
	s.replies, s.replyAddress = v.newQueue(def, plainRules), []byte(def.Name)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.replies[def.Name] = s.replies
	return s.replies, nil
}

// checkReplyQueue answers a declare, by which a responder can ask whether the requester still listens.
func (v *VHost) checkReplyQueue(name string) (QueueStatus, error) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if name != replyName && v.replies[name] == nil {
		return QueueStatus{}, v.queueName(name).notFound()
	}
	return QueueStatus{Name: name, Consumers: 1}, nil
}
