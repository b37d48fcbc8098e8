package crash_test

import (
	"flag"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

var (
	seed  = flag.Uint64("seed", 1, "seed of the load and of the moments at which the broker is killed")
	kills = flag.Int("kills", 50, "number of kills under load")
)

// windows holds, for each publisher, how many publishes may await a confirm.
var windows = []int{1, 16, 128}

func TestKillsUnderLoadLoseNothingConfirmed(t *testing.T) {
	t.Parallel()
	t.Logf("seed %d; repeat with -args -seed %[1]d", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	dir, book := t.TempDir(), newLedger(*seed)

	broker := process.Start(t, "--data-dir", dir)
	declareLoadTopology(t, broker.Open())
	for number := range *kills {
		r := &round{t: t, book: book, goal: 1 + random.Int64N(600), reached: make(chan bool, 1)}
		r.run(broker, number, random)
		if t.Failed() {
			t.Fatalf("stopped at kill %d", number+1)
		}
		if random.IntN(4) == 0 {
			recovering := process.Launch(t, "--data-dir", dir)
			time.Sleep(time.Duration(random.Int64N(int64(30 * time.Millisecond)))) // picks a moment; awaits nothing
			recovering.Kill()
		}
		broker = process.Start(t, "--data-dir", dir)
		if number == *kills/2 || number == *kills-1 {
			drainAndAudit(t, broker, book)
		}
	}
}

func declareLoadTopology(t *testing.T, ch *target.Chan) {
	target.Must(t, ch.ExchangeDeclare(directExchange, "direct", true, false, false, false, nil))
	target.Must(t, ch.ExchangeDeclare(fanoutExchange, "fanout", true, false, false, false, nil))
	for _, queue := range loadQueues {
		declareQueue(t, ch, queue)
		ch.Bind(queue, queue, directExchange, nil)
		ch.Bind(queue, "", fanoutExchange, nil)
	}
}

// round is the load on one run of the broker, which is killed soon after goal
// publishes are confirmed. Its clients end when their connections do.
type round struct {
	t         *testing.T
	book      *ledger
	goal      int64
	confirmed atomic.Int64
	reached   chan bool
}

func (r *round) run(broker *process.Broker, number int, random *rand.Rand) {
	deliveries := broker.Open().Subscribe(workedQueue, false, nil)
	publishers := make([]*target.Chan, len(windows))
	for i := range publishers {
		publishers[i] = broker.Open()
		target.Must(r.t, publishers[i].Confirm(false))
	}

	var clients sync.WaitGroup
	defer clients.Wait()
	defer broker.Kill()
	ackChoices := rand.New(rand.NewPCG(random.Uint64(), 0))
	clients.Go(func() { r.consume(deliveries, ackChoices) })
	for i, ch := range publishers {
		clients.Go(func() { r.publish(ch, number*len(windows)+i, windows[i]) })
	}
	target.Receive(r.t, r.reached)
	// Without this the kill would always fall just after a sync.
	time.Sleep(time.Duration(random.Int64N(int64(3 * time.Millisecond))))
}

func (r *round) publish(ch *target.Chan, publisher, window int) {
	confirms := ch.NotifyPublish(make(chan amqp.Confirmation, window))
	send := func(n int) {
		exchange, key, msg := r.book.compose(messageID{publisher, n})
		_ = ch.Publish(exchange, key, false, false, msg) // after the kill, its fate is unknown
	}
	for n := 1; n <= window; n++ {
		send(n)
	}
	for confirm := range confirms {
		id := messageID{publisher, int(confirm.DeliveryTag)}
		if confirm.Ack {
			r.book.confirm(id)
		} else {
			r.t.Errorf("message %v was nacked", id)
		}
		if r.confirmed.Add(1) == r.goal {
			r.reached <- true
		}
		send(id.n + window)
	}
}

// consume acks three deliveries in four and holds the rest until the kill.
func (r *round) consume(deliveries <-chan amqp.Delivery, choices *rand.Rand) {
	reader := r.book.reader(workedQueue)
	for d := range deliveries {
		ack := choices.IntN(4) != 0
		if err := reader.receive(d, ack); err != nil {
			r.t.Error(err)
			return
		}
		if ack {
			_ = d.Ack(false)
		}
	}
}

func drainAndAudit(t *testing.T, broker *process.Broker, book *ledger) {
	ch := broker.Open()
	for _, queue := range loadQueues {
		depth, reader := ch.Inspect(queue).Messages, book.reader(queue)
		deliveries := ch.Subscribe(queue, true, nil)
		for range depth {
			target.Must(t, reader.receive(target.Receive(t, deliveries), true))
		}
	}
	target.Must(t, ch.Conn.Close())
	confirmed, err := book.audit()
	target.Must(t, err)
	t.Logf("all %d confirmed messages are accounted for", confirmed)
}
