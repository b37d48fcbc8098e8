package broker

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/selector"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/internal/store"
)

// rig is a broker with a queue "q", on a simulated disk and clock.
type rig struct {
	*testing.T
	disk        *simdisk.Disk
	now         int64
	stepped     int64 // how far the wall clock is ahead of now
	definitions *catalog.Catalog
	broker      *Broker
	client      *Client
	worker      *Worker
	background  sync.WaitGroup
	takers      []*taker
}

func newRig(t *testing.T, arguments frame.Table) *rig {
	r := &rig{T: t, disk: simdisk.New(simdisk.Options{}), now: 1_000_000}
	r.open()
	t.Cleanup(r.close)
	r.declare("q", arguments)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) open() {
	var err error
	r.definitions, err = catalog.Open(catalog.Options{Dir: r.disk.Dir("catalog")})
	r.must(err)
	r.broker, err = Open(Options{
		Catalog: r.definitions, Now: func() int64 { return r.now }, Stepped: func() int64 { return r.stepped },
		Logger: slog.New(slog.DiscardHandler),
		Store: store.Options{
			Dir: r.disk.Dir("messages"), Scratch: r.disk.Dir("scratch"), SegmentSize: 1 << 20, ScratchSize: 1 << 20, Go: r.background.Go,
		},
	})
	r.must(err)
	user, err := r.broker.Auth().Login(context.Background(), auth.Credentials{Name: "guest", Password: "guest"})
	r.must(err)
	r.client, err = r.broker.Connect(context.Background(), user, "/")
	r.must(err)
	r.worker, r.takers = r.broker.NewWorker(), nil
	r.worker.SetTime(r.now)
}

// close ignores errors, which a crashed disk gives for everything.
func (r *rig) close() {
	r.background.Wait()
	_ = r.broker.Close()
	_ = r.definitions.Close()
}

func (r *rig) restart(crash bool) { r.restartWith(crash, func() {}) }

func (r *rig) restartWith(crash bool, meanwhile func()) {
	r.background.Wait()
	if crash {
		r.disk = r.disk.Crash(rand.New(rand.NewPCG(1, 1)))
	}
	r.close()
	meanwhile()
	r.open()
}

func (r *rig) advance(milliseconds int64) {
	r.background.Wait()
	r.now += milliseconds
	r.worker.SetTime(r.now)
	r.broker.Tick()
	r.background.Wait()
}

func (r *rig) declare(name string, arguments frame.Table) {
	_, err := r.client.DeclareQueue(catalog.Queue{Name: name, Durable: true, Arguments: arguments})
	r.must(err)
	r.must(r.broker.SyncDefinitions())
}

// letter returns a persistent message for "q", with text headers given as names and values.
func letter(body string, headers ...string) *message.Publishing {
	p := &message.Publishing{Message: message.Message{RoutingKey: []byte("q"), Body: []byte(body)}}
	p.Decoded.Present, p.Decoded.DeliveryMode = frame.HasHeaders|frame.HasDeliveryMode, message.Persistent
	for pair := range slices.Chunk(headers, 2) {
		p.Decoded.Headers = frame.AppendField(p.Decoded.Headers, pair[0], frame.String(pair[1]))
	}
	return p
}

func (r *rig) publish(letters ...*message.Publishing) {
	r.Helper()
	s := r.client.NewSession(new(taker))
	for batch := range slices.Chunk(letters, 1000) {
		for _, p := range batch {
			p.Properties = p.Decoded.Append(nil)
			_, err := s.Publish(r.worker, p)
			r.must(err)
		}
		receipt := r.worker.Commit()
		r.must(receipt.Err)
		r.must(r.broker.AwaitSync(receipt.At))
	}
	s.Close(r.worker)
}

func (r *rig) parse(text string) *selector.Selector {
	s, err := selector.Parse(text)
	r.must(err)
	return s
}

// taker is a session with one consumer.
type taker struct {
	*Session
	rig      *rig
	consumer *Consumer
	got      []Delivery
}

func (r *rig) consume(sub Subscription) *taker {
	if sub.Queue == "" {
		sub.Queue = "q"
	}
	k := &taker{rig: r}
	k.Session = r.client.NewSession(k)
	var err error
	k.consumer, err = k.Consume(r.worker, sub)
	r.must(err)
	r.takers = append(r.takers, k)
	return k
}

func (k *taker) Wake()               {}
func (k *taker) Congested() bool     { return false }
func (k *taker) Cancelled(*Consumer) {}

func (k *taker) Deliver(_ *Consumer, d *Delivery) bool {
	kept := *d
	kept.Body, kept.Annotations, kept.Properties = slices.Clone(d.Body), slices.Clone(d.Annotations), slices.Clone(d.Properties)
	k.got = append(k.got, kept)
	return false
}

// drain returns what the consumer has got since the last call, once the broker has nothing left to do.
func (k *taker) drain() []Delivery {
	for busy := true; busy; {
		k.rig.background.Wait()
		busy = false
		for _, other := range k.rig.takers {
			before := len(other.got)
			other.Session.Deliver(k.rig.worker, other)
			busy = busy || len(other.got) > before
		}
	}
	got := k.got
	k.got = nil
	return got
}

func (k *taker) expect(want ...string) []Delivery {
	k.rig.Helper()
	got := k.drain()
	var bodies []string
	for _, d := range got {
		bodies = append(bodies, string(d.Body))
	}
	if !slices.Equal(bodies, want) {
		k.rig.Fatalf("got %q, want %q", bodies, want)
	}
	return got
}

func (k *taker) settle(d Delivery, outcome Outcome) {
	k.rig.must(k.Settle(k.rig.worker, d.Tag, false, outcome))
	k.rig.must(k.rig.worker.Commit().Err)
}
