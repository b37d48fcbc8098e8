package cluster_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/clustertest"
	"github.com/leveretmq/leveret/test/internal/target"
)

// BenchmarkTransactions has clients take messages from a quorum queue and publish them to the same or to another.
// The messages go back and forth, so the queues keep their length.
func BenchmarkTransactions(b *testing.B) {
	c := clustertest.Start(b, 3)
	for _, queues := range []int{1, 2} {
		for _, load := range []struct{ clients, size int }{{1, 1}, {16, 1}, {1, 100}, {1, 10_000}} {
			b.Run(fmt.Sprintf("queues=%d/clients=%d/size=%d", queues, load.clients, load.size), func(b *testing.B) {
				var movers []*mover
				for i := range load.clients {
					movers = append(movers, newMover(b, c.Nodes[i%len(c.Nodes)], queues, load.size))
				}
				var begun atomic.Int64
				var all sync.WaitGroup
				b.ResetTimer()
				for _, m := range movers {
					all.Go(func() {
						for round := 0; begun.Add(1) <= int64(b.N) && !b.Failed(); round++ {
							if err := m.move(round); err != nil {
								b.Error(err)
							}
						}
					})
				}
				all.Wait()
				b.ReportMetric(float64(b.N*load.size)/b.Elapsed().Seconds(), "messages/s")
			})
		}
	}
}

type mover struct {
	ch         *target.Chan
	size       int
	queues     []string
	deliveries []<-chan amqp.Delivery
}

var moversQueues atomic.Int64

func newMover(b *testing.B, n *clustertest.Node, queues, size int) *mover {
	m := &mover{ch: n.Open(), size: size}
	for range queues {
		name := fmt.Sprint("moved-", moversQueues.Add(1))
		_, err := m.ch.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
		target.Must(b, err)
		m.queues, m.deliveries = append(m.queues, name), append(m.deliveries, m.ch.Subscribe(name, false, nil))
	}
	target.Must(b, m.ch.Tx())
	for range size {
		target.Must(b, m.ch.Publish("", m.queues[0], false, false, amqp.Publishing{Body: make([]byte, 256), DeliveryMode: amqp.Persistent}))
	}
	target.Must(b, m.ch.TxCommit())
	b.Cleanup(func() { target.Must(b, m.ch.Conn.Close()) })
	return m
}

func (m *mover) move(round int) error {
	from, to := m.deliveries[round%len(m.queues)], m.queues[(round+1)%len(m.queues)]
	for range m.size {
		d := <-from
		if err := errors.Join(d.Ack(false), m.ch.Publish("", to, false, false, amqp.Publishing{Body: d.Body, DeliveryMode: amqp.Persistent})); err != nil {
			return err
		}
	}
	return m.ch.TxCommit()
}
