package store

import (
	"cmp"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

// Each needs the queue's lock. It visits every unsettled message. One that damage has lost is empty.
func (r *Reader) Each(q *Queue, visit func(index.Seq, *message.Message)) (err error) {
	failure := q.Index.Each(0, func(item index.Item, _ bool) bool {
		var m message.Message
		err = r.Read(q, &item, &m)
		if err == nil || IsLoss(err) {
			err = nil
			visit(item.Seq, &m)
		}
		return err == nil
	})
	return cmp.Or(err, failure)
}
