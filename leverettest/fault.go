package leverettest

import (
	"cmp"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/faults"
)

// Fault is a way for the broker to misbehave. Only Kind is required.
type Fault struct {
	// Kind is one of these:
	//   - "delay" holds back confirms for Delay.
	//   - "nack" refuses publishes, as a full queue does.
	//   - "redeliver" loses acknowledgements, so that their messages come again.
	//   - "drop" closes sockets without a word: at once, and then each Every if that is set.
	//   - "alarm" blocks publishers, for lack of Resource.
	Kind string
	// VHost and Queue narrow it. With neither, it is for the whole broker. A Queue alone is in the vhost "/".
	VHost, Queue string
	// Share is the chance that a publish, acknowledgement or connection is hit. Zero means 1.
	Share float64
	// Seed decides which are hit. The same seed hits the same ones.
	Seed int64
	// Count and Duration, if set, end it after so many hits or so long.
	Count    int
	Duration time.Duration

	Delay, Every time.Duration
	// Resource is "memory", the default, or "disk".
	Resource string
}

// Inject starts a fault, and returns the function that ends it. It fails the test if the fault makes no sense.
func (b *Broker) Inject(f Fault) (end func()) {
	b.t.Helper()
	if f.Queue != "" {
		f.VHost = cmp.Or(f.VHost, "/")
	}
	name := fmt.Sprintf("leverettest-%d", b.faults.Add(1))
	err := b.node.Operate(func(a *admin.Actor) error {
		_, err := a.SetFault(name, faults.Spec{
			Kind: faults.Kind(f.Kind), VHost: f.VHost, Queue: f.Queue, Share: cmp.Or(f.Share, 1), Seed: f.Seed, Count: int64(f.Count),
			Duration: faults.InMillis(f.Duration), Delay: faults.InMillis(f.Delay), Every: faults.InMillis(f.Every), Resource: f.Resource,
		})
		return err
	})
	if err != nil {
		b.t.Fatalf("leverettest: %v", err)
	}
	return func() {
		// It fails only if the fault, or the broker, has ended already.
		_ = b.node.Operate(func(a *admin.Actor) error { return a.ClearFaults(name) })
	}
}
