package stress

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/rig"
	"github.com/leveretmq/leveret/test/internal/target"
)

var (
	duration = flag.Duration("duration", 3*time.Second, "how long TestChurn runs")
	pace     = flag.Duration("pace", 10*time.Millisecond, "how long each client of TestChurn rests between rounds")
)

// churn has clients that all share the two logs, and so the segments.
type churn struct {
	t        *testing.T
	url, dir string
	lastID   atomic.Int64
	// sent and received count the messages of which none may be lost.
	sent, received, kept atomic.Int64
	packed               atomic.Bool
}

var churnQueues = map[string]amqp.Table{
	"steady": nil, "kept": nil, "purged": {"x-max-priority": 2}, "dead": {"x-max-length": 300},
	"expiring": {"x-message-ttl": 40, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"},
	"stalled":  {"x-max-length": 200, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"},
}

func (c *churn) message(size int) amqp.Publishing {
	id := int(c.lastID.Add(1))
	m := message(id, size, uint8(1+id%2))
	m.MessageId, m.Priority = strconv.Itoa(id), uint8(id%3)
	return m
}

func (c *churn) verify(d amqp.Delivery) {
	if id, _ := strconv.Atoi(d.MessageId); len(d.Body) == 0 || !bytes.Equal(d.Body, body(id, len(d.Body))) {
		c.t.Errorf("message %s was altered", d.MessageId)
	}
}

func (c *churn) publish(ch *amqp.Channel) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	kept := c.message(64)
	kept.DeliveryMode = amqp.Persistent
	confirm, err := ch.PublishWithDeferredConfirm("", "kept", false, false, kept)
	c.kept.Add(1)
	for i := 0; i < 10 && err == nil; i++ {
		size := 16 + rand.IntN(8<<10)
		if rand.IntN(100) == 0 {
			size = 300 << 10 // this is sent straight from the map
		}
		confirm, err = ch.PublishWithDeferredConfirm("amq.fanout", "", false, false, c.message(size))
		c.sent.Add(1)
	}
	if err == nil && !confirm.Wait() {
		err = errors.New("a publish was nacked")
	}
	return err
}

func (c *churn) take(ch *amqp.Channel, queue string, settle func(amqp.Delivery) error) error {
	for range 50 {
		d, ok, err := ch.Get(queue, false)
		if !ok {
			return err
		}
		c.verify(d)
		if settle(d) != nil {
			return fmt.Errorf("cannot settle in %s", queue)
		}
	}
	return nil
}

func (c *churn) drainSteady(ch *amqp.Channel) error {
	return c.take(ch, "steady", func(d amqp.Delivery) error {
		if rand.IntN(10) == 0 {
			return d.Nack(false, true)
		}
		c.received.Add(1)
		return d.Ack(false)
	})
}

func (c *churn) purge(ch *amqp.Channel) error {
	queue := []string{"purged", "dead", "stalled"}[rand.IntN(3)]
	_, _, err := ch.Get(queue, false) // it goes back when the channel closes
	if err == nil && rand.IntN(8) == 0 {
		_, err = ch.QueuePurge(queue, false)
	}
	if packs, _ := filepath.Glob(filepath.Join(c.dir, "messages", "*.pack")); len(packs) > 0 {
		c.packed.Store(true)
	}
	return err
}

// stall leaves a queue with a consumer that does not read, and then hangs up on it.
func (c *churn) stall(queue string) error {
	s := new(socket)
	conn, err := amqp.DialConfig(c.url, s.config())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	s.deaf.Lock()
	defer s.deaf.Unlock()
	deliveries, err := ch.Consume(queue, "", false, false, false, true, nil)
	if err != nil {
		return err
	}
	go func() {
		for d := range deliveries {
			c.verify(d)
		}
	}()
	time.Sleep(rand.N(30 * *pace))
	return s.Close()
}

func (c *churn) deleteUnderAConsumer(ch *amqp.Channel) error {
	_, err := ch.QueueDeclare("doomed", rand.IntN(2) == 0, false, false, false, churnQueues["stalled"])
	if err = errors.Join(err, ch.QueueBind("doomed", "", "amq.fanout", false, nil)); err != nil {
		return err
	}
	deliveries, err := ch.Consume("doomed", "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	time.Sleep(rand.N(10 * *pace))
	if _, err = ch.QueueDelete("doomed", false, false, false); err != nil {
		return err
	}
	for d := range deliveries {
		c.verify(d)
	}
	return nil
}

// repeat gives each round a new channel, and every twentieth a new connection.
func (c *churn) repeat(ctx context.Context, round func(*amqp.Channel) error) error {
	for ctx.Err() == nil {
		conn, err := amqp.Dial(c.url)
		if err != nil {
			return err
		}
		for i := 0; i < 20 && err == nil && ctx.Err() == nil; i++ {
			var ch *amqp.Channel
			if ch, err = conn.Channel(); err == nil {
				err = errors.Join(round(ch), ch.Close())
			}
			time.Sleep(*pace)
		}
		if err = errors.Join(err, conn.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (c *churn) run(length time.Duration) {
	ctx, cancel := context.WithTimeout(c.t.Context(), length)
	defer cancel()
	var clients sync.WaitGroup
	for _, round := range []func(*amqp.Channel) error{
		c.publish, c.publish, c.drainSteady, c.drainSteady, c.purge, c.deleteUnderAConsumer,
		func(*amqp.Channel) error { return c.stall("stalled") },
		func(*amqp.Channel) error { return c.stall("expiring") },
	} {
		clients.Go(func() {
			if err := c.repeat(ctx, round); err != nil {
				c.t.Error(err)
				cancel()
			}
		})
	}
	clients.Wait()
}

// empty checks that nothing was lost, and leaves every queue with no message.
func (c *churn) empty(ch *target.Chan) {
	steady, kept := ch.Drain("steady"), ch.Drain("kept")
	for _, d := range append(steady, kept...) {
		c.verify(d)
	}
	if received := c.received.Add(int64(len(steady))); received != c.sent.Load() || int64(len(kept)) != c.kept.Swap(0) {
		c.t.Errorf("received %d of %d steady messages, or not all of those kept", received, c.sent.Load())
	}
	for _, queue := range []string{"expiring", "stalled", "purged", "dead"} {
		target.Eventually(c.t, "consumers to be gone", func() bool { return ch.Inspect(queue).Consumers == 0 })
		_, err := ch.QueuePurge(queue, false)
		target.Must(c.t, err)
	}
}

type footprint struct{ goroutines, descriptors, maps, files, heapKiB int }

// measure counts descriptors and maps only where there is a /proc.
func (c *churn) measure() footprint {
	descriptors, _ := os.ReadDir("/proc/self/fd")
	maps, _ := os.ReadFile("/proc/self/maps")
	files, _ := filepath.Glob(filepath.Join(c.dir, "*", "*"))
	return footprint{runtime.NumGoroutine(), len(descriptors), strings.Count(string(maps), c.dir), len(files), int(liveHeap() >> 10)}
}

func TestChurn(t *testing.T) {
	c := &churn{t: t, dir: t.TempDir()}
	r := rig.Start(t, rig.Options{Dirs: rig.In(t, c.dir), Loops: 2})
	c.url = r.URL
	ch := open(t, r.URL)
	for queue, args := range churnQueues {
		declare(t, ch, queue, args)
		if queue != "kept" && queue != "dead" {
			target.Must(t, ch.QueueBind(queue, "", "amq.fanout", false, nil))
		}
	}
	before := c.measure()
	for start := time.Now(); (time.Since(start) < *duration || !c.packed.Load()) && !t.Failed(); {
		c.run(min(*duration, time.Minute))
		c.empty(ch)
		if time.Since(start) > *duration+time.Minute && !c.packed.Load() {
			t.Fatal("no segment was compacted")
		}
	}
	// Each log may keep its active segment, the next, and three for reuse. Only a long run waits for the caches to empty.
	spareKiB := 40 << 10
	if *duration >= 10*time.Second {
		spareKiB = 10 << 10
	}
	var after footprint
	defer func() { t.Logf("%d messages; before %+v; after %+v", c.lastID.Load(), before, after) }()
	target.Eventually(t, "everything to be given back", func() bool {
		after = c.measure()
		return after.goroutines <= before.goroutines+2 && after.descriptors <= before.descriptors+3 &&
			after.maps <= 10 && after.files <= before.files+10 && after.heapKiB <= before.heapKiB+spareKiB
	})
	target.Must(t, r.Stop())
	if left := c.measure().maps; left > 0 {
		t.Errorf("%d files are mapped after the stop", left)
	}
}
