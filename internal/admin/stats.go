package admin

import (
	"encoding/binary"

	"github.com/leveretmq/leveret/internal/broker"
)

// Stat is one thing that is measured over time.
type Stat uint8

// The stats. Those of a queue come first, so that its samples pack short.
const (
	Messages Stat = iota
	Ready
	Unacked

	Publish
	DeliverGet
	Ack
	Deliver
	DeliverNoAck
	Redeliver
	Get
	GetNoAck
	GetEmpty
	Confirm
	ReturnUnroutable
	DropUnroutable
	PublishIn
	PublishOut

	ConnectionsCreated
	ConnectionsClosed
	ChannelsCreated
	ChannelsClosed
	QueuesDeclared
	QueuesCreated
	QueuesDeleted

	// From here on, stats change even while no client does anything.

	RecvBytes
	SendBytes
	MemoryUsed
	DiskFree
	FilesUsed

	statCount
)

// Stats holds each Stat of one object at one time. Those that do not apply to it are zero.
type Stats [statCount]int64

func (f *Stats) setLengths(ready, unacked int) {
	f[Messages], f[Ready], f[Unacked] = int64(ready+unacked), int64(ready), int64(unacked)
}

func (f *Stats) setCounters(c *broker.Counters) {
	f[Publish], f[Confirm] = int64(c.Publish), int64(c.Confirm)
	f[ReturnUnroutable], f[DropUnroutable] = int64(c.ReturnUnroutable), int64(c.DropUnroutable)
	f[Deliver], f[DeliverNoAck], f[DeliverGet] = int64(c.Deliver), int64(c.DeliverNoAck), int64(c.DeliverGet())
	f[Get], f[GetNoAck], f[GetEmpty] = int64(c.Get), int64(c.GetNoAck), int64(c.GetEmpty)
	f[Redeliver], f[Ack] = int64(c.Redeliver), int64(c.Ack)
}

func (f *Stats) addTotals(t broker.Totals) {
	var more Stats
	more.setLengths(t.Ready, t.Unacked)
	more.setCounters(&t.Counters)
	more[ConnectionsCreated], more[ConnectionsClosed] = int64(t.Churn.ConnectionsCreated), int64(t.Churn.ConnectionsClosed)
	more[ChannelsCreated], more[ChannelsClosed] = int64(t.Churn.ChannelsCreated), int64(t.Churn.ChannelsClosed)
	more[QueuesDeclared], more[QueuesCreated] = int64(t.Churn.QueuesDeclared), int64(t.Churn.QueuesCreated)
	more[QueuesDeleted] = int64(t.Churn.QueuesDeleted)
	more[RecvBytes], more[SendBytes] = int64(t.RecvBytes), int64(t.SendBytes)
	for i, value := range more {
		f[i] += value
	}
}

func (f *Stats) setResources(s *NodeStatus) {
	f[MemoryUsed], f[DiskFree], f[FilesUsed] = s.MemoryUsed, s.DiskFree, s.FilesUsed
}

func queueStats(q *broker.QueueInfo) (f Stats) {
	f.setLengths(q.Ready, q.Unacked)
	f.setCounters(&q.Counters)
	return f
}

func exchangeStats(x *broker.ExchangeInfo) Stats {
	return Stats{PublishIn: int64(x.PublishIn), PublishOut: int64(x.PublishOut)}
}

func connectionStats(c *broker.ConnectionInfo) Stats {
	return Stats{RecvBytes: int64(c.RecvBytes), SendBytes: int64(c.SendBytes)}
}

func channelStats(ch *broker.ChannelInfo) (f Stats) {
	f.setCounters(&ch.Counters)
	return f
}

// pack appends the stats as varints, without the zeros at their end.
func (f *Stats) pack(dst []byte) []byte {
	n := len(f)
	for n > 0 && f[n-1] == 0 {
		n--
	}
	for _, value := range f[:n] {
		dst = binary.AppendVarint(dst, value)
	}
	return dst
}

func unpack(packed string) (f Stats) {
	rest := []byte(packed)
	for i := 0; len(rest) > 0; i++ {
		value, n := binary.Varint(rest)
		f[i] = value
		rest = rest[n:]
	}
	return f
}
