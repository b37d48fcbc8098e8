package spec

import (
	"encoding/json"
	"fmt"
	"math"
)

// Upstream is a broker from which federated exchanges and queues take messages.
type Upstream struct {
	Name      string
	Addresses []Address
	Pace
	// Exchange and Queue, if set, are the names there.
	Exchange, Queue string
	ConsumerTag     string
	TrustUserID     bool
	MaxHops         int64
	BindNoWait      bool
	// Backlog describes the queue that an exchange's link has there, and KeepBacklog says that it outlives the link.
	Backlog     Backlog
	KeepBacklog bool
}

// Backlog has a queue's type and, in milliseconds, its limits. A negative one is none.
type Backlog struct {
	Type                string
	Expires, MessageTTL int64
}

// ParseUpstream reads a parameter of ComponentUpstream.
func ParseUpstream(vhost, name string, value []byte) (Upstream, error) {
	f := newFields(name, value)
	u := Upstream{
		Name: name, Addresses: f.addresses("uri", vhost), Pace: defaultPace, ConsumerTag: "federation-link-" + name,
		MaxHops: 1, Backlog: Backlog{"classic", -1, -1},
	}
	u.read(f)
	return u, f.finish()
}

func (u *Upstream) read(f *fields) {
	u.Pace.read(f)
	f.text("exchange", &u.Exchange)
	f.text("queue", &u.Queue)
	f.text("consumer-tag", &u.ConsumerTag)
	f.flag("trust-user-id", &u.TrustUserID)
	f.flag("bind-nowait", &u.BindNoWait)
	f.number("max-hops", &u.MaxHops, 0, math.MaxInt16)
	f.number("expires", &u.Backlog.Expires, 1, math.MaxInt64)
	f.number("message-ttl", &u.Backlog.MessageTTL, 0, math.MaxInt64)
	f.choice("queue-type", &u.Backlog.Type, "classic", "quorum")
	f.choice("channel-use-mode", new(string), "multiple", "single")
	var cleanup string
	f.choice("resource-cleanup-mode", &cleanup, "default", "never")
	if cleanup != "" {
		u.KeepBacklog = cleanup == "never"
	}
}

// ParseSet reads a parameter of ComponentUpstreamSet. It returns those of its members that are defined, as the set changes them.
func ParseSet(name string, value []byte, defined map[string]Upstream) (members []Upstream, err error) {
	var entries []json.RawMessage
	if json.Unmarshal(value, &entries) != nil {
		return nil, fmt.Errorf("%s should be a list of objects", name)
	}
	for _, entry := range entries {
		f := newFields(name, entry)
		f.require("upstream")
		var member string
		f.take("upstream", &member, "a string")
		u, ok := defined[member]
		u.read(f)
		if ok {
			members = append(members, u)
		}
		if err := f.finish(); err != nil {
			return nil, err
		}
	}
	return members, nil
}
