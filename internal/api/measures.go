package api

import (
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/tablejson"
)

// span is the history that a request asks for. An age of zero is none.
type span struct{ age, step time.Duration }

// history holds a span for each family of stats.
type history struct{ lengths, messages, data, node span }

func (h *history) parse(c *call) error {
	if len(c.query) == 0 {
		return nil
	}
	return cmp.Or(h.lengths.parse(c, "lengths"), h.messages.parse(c, "msg_rates"), h.data.parse(c, "data_rates"), h.node.parse(c, "node_stats"))
}

func (s *span) parse(c *call, family string) error {
	age, badAge := c.number(family+"_age", 0, 0, math.MaxInt32)
	step, badStep := c.number(family+"_incr", 5, 1, math.MaxInt32)
	*s = span{time.Duration(age) * time.Second, time.Duration(step) * time.Second}
	return cmp.Or(badAge, badStep)
}

// measure is a stat under RabbitMQ's name for it.
type measure struct {
	stat          admin.Stat
	name, details string
	// key and rateKey are the JSON before the stat, and between it and its rate.
	key, rateKey string
}

func named(stat admin.Stat, name string) measure {
	return measure{stat, name, name + "_details", `"` + name + `":`, `,"` + name + `_details":{"rate":`}
}

var (
	lengthMeasures = []measure{named(admin.Messages, "messages"), named(admin.Ready, "messages_ready"), named(admin.Unacked, "messages_unacknowledged")}
	queueMeasures  = []measure{
		named(admin.Publish, "publish"), named(admin.DeliverGet, "deliver_get"), named(admin.Ack, "ack"),
		named(admin.Deliver, "deliver"), named(admin.DeliverNoAck, "deliver_no_ack"), named(admin.Redeliver, "redeliver"),
		named(admin.Get, "get"), named(admin.GetNoAck, "get_no_ack"), named(admin.GetEmpty, "get_empty"),
	}
	messageMeasures = append([]measure{
		named(admin.Confirm, "confirm"), named(admin.ReturnUnroutable, "return_unroutable"), named(admin.DropUnroutable, "drop_unroutable"),
	}, queueMeasures...)
	exchangeMeasures = []measure{named(admin.PublishIn, "publish_in"), named(admin.PublishOut, "publish_out")}
	dataMeasures     = []measure{named(admin.RecvBytes, "recv_oct"), named(admin.SendBytes, "send_oct")}
	resourceMeasures = []measure{named(admin.MemoryUsed, "mem_used"), named(admin.DiskFree, "disk_free"), named(admin.FilesUsed, "fd_used")}
	churnMeasures    = []measure{
		named(admin.ConnectionsCreated, "connection_created"), named(admin.ConnectionsClosed, "connection_closed"),
		named(admin.ChannelsCreated, "channel_created"), named(admin.ChannelsClosed, "channel_closed"),
		named(admin.QueuesDeclared, "queue_declared"), named(admin.QueuesCreated, "queue_created"), named(admin.QueuesDeleted, "queue_deleted"),
	}
)

// measures writes each stat, and beside it its rate and any samples.
func (e *encoder) measures(r *admin.Reading, which []measure, s span) {
	var points []admin.Point
	for i := range which {
		m := &which[i]
		if e.only == nil && s.age == 0 { // most of the bytes of a long list come this way
			e.comma()
			e.buf = strconv.AppendInt(append(e.buf, m.key...), r.Now[m.stat], 10)
			e.buf = append(tablejson.AppendFloat(append(e.buf, m.rateKey...), r.Rate(m.stat)), '}')
			continue
		}
		e.int64(m.name, r.Now[m.stat])
		e.nested(m.details, func() {
			e.float("rate", r.Rate(m.stat))
			if s.age > 0 {
				if points == nil {
					points = r.History(s.age, s.step)
				}
				e.samples(points, m.stat)
			}
		})
	}
}

func (e *encoder) samples(points []admin.Point, stat admin.Stat) {
	e.objects("samples", len(points), func(i int) {
		e.int64("sample", points[i].Stats[stat])
		e.int64("timestamp", points[i].At)
	})
	sum := 0.0
	for i := range points {
		sum += float64(points[i].Stats[stat])
	}
	e.float("avg", sum/float64(len(points)))
	newest, oldest := &points[0], &points[len(points)-1]
	e.float("avg_rate", float64(newest.Stats[stat]-oldest.Stats[stat])*1000/float64(max(newest.At-oldest.At, 1)))
}

// messageStats is left out, as in RabbitMQ, until there has been a message, unless history is asked for.
func (e *encoder) messageStats(r *admin.Reading, which []measure, s span) {
	if !e.wants("message_stats") {
		return
	}
	for i := range which {
		if r.Now[which[i].stat] != 0 || s.age > 0 {
			e.nested("message_stats", func() { e.measures(r, which, s) })
			return
		}
	}
}
