package simcluster_test

import (
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
	amqp "github.com/rabbitmq/amqp091-go"
)

// sealed is a format that only this file knows. Its properties are a colour, and its body is in brackets.
const sealed message.Format = 200

type sealedCodec struct{}

func (sealedCodec) AppendProperties(b []byte, m message.Message) []byte {
	p := frame.Properties{Present: frame.HasHeaders | frame.HasDeliveryMode, DeliveryMode: message.Persistent}
	p.Headers = frame.AppendField(nil, "colour", message.Text(m.Properties))
	return p.Append(b)
}

func (sealedCodec) Body(m message.Message) []byte { return m.Body[1 : len(m.Body)-1] }

func init() { message.Register(sealed, sealedCodec{}) }

// sealedFrontEnd does what the front end of that format would.
type sealedFrontEnd struct {
	t       *testing.T
	broker  *broker.Broker
	session *broker.Session
	worker  *broker.Worker
}

func openSealed(t *testing.T, n *simcluster.Node) *sealedFrontEnd {
	f := &sealedFrontEnd{t: t, broker: n.Broker(), worker: n.Broker().NewWorker()}
	client, err := f.broker.Operator("/")
	target.Must(t, err)
	client.SetFormat(sealed)
	f.session = client.NewSession(noWaker{})
	return f
}

func (f *sealedFrontEnd) publish(queue, colour, body string) {
	p := &message.Publishing{Message: message.Message{Format: sealed, RoutingKey: []byte(queue), Properties: []byte(colour), Body: []byte(body)}}
	target.Must(f.t, p.Decoded.Decode(p.View()))
	f.worker.ReadClock()
	_, err := f.session.Publish(f.worker, p)
	receipt := f.broker.AwaitDurable(f.worker.Commit())
	if err != nil || receipt.Err != nil || len(receipt.Refused) > 0 {
		f.t.Fatalf("a publish gives %v and %+v", err, receipt)
	}
}

func (f *sealedFrontEnd) get(queue string) (m message.Message) {
	target.Eventually(f.t, "a message", func() bool {
		wait, err := f.session.Get(f.worker, queue, true, func(d *broker.Delivery, _ int) { m = d.Clone() })
		target.Must(f.t, err)
		if wait != nil {
			wait()
		}
		return m.Body != nil
	})
	return m
}

func TestAFormatIsStoredAsItCameAndConvertedOnlyForOthers(t *testing.T) {
	for name, tc := range map[string]struct {
		queueType string
		through   int
	}{"local": {"classic", 0}, "remote": {"classic", 1}, "replicated": {"quorum", 1}} {
		t.Run(name, func(t *testing.T) {
			withThree(t, func(t *testing.T, c *simcluster.Cluster) {
				home, n := c.Nodes[0], c.Nodes[tc.through]
				declare(t, home, "dead", amqp.Table{"x-queue-type": tc.queueType})
				declare(t, home, "q", amqp.Table{"x-queue-type": tc.queueType, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
				c.AwaitLeader("q", c.Nodes...)
				before := openSealed(t, n)
				before.publish("q", "red", "[first]")
				before.publish("q", "blue", "[second]")
				home.LosePower()
				home.Start()
				c.AwaitRunning(c.Nodes...)
				c.AwaitLeader("q", c.Nodes...)

				operator, err := n.Broker().Operator("/")
				target.Must(t, err)
				page, _, err := operator.Browse("q", message.ID{}, 1, 3)
				if err != nil || string(page[0].Body) != "fir" || page[0].Size != len("first") {
					t.Errorf("a browse gives %+v and %v", page, err)
				}
				ch := n.Open()
				blue := target.Receive(t, ch.Subscribe("q", false, amqp.Table{"x-selector": "colour = 'blue'"}))
				if string(blue.Body) != "second" || blue.Headers["colour"] != "blue" {
					t.Errorf("an AMQP consumer gets %q with %v", blue.Body, blue.Headers)
				}
				target.Must(t, blue.Reject(false))
				ch.AwaitDepth("dead", 1)
				dead := ch.Take("dead", false)
				if string(dead.Body) != "second" || dead.Headers["colour"] != "blue" || dead.Headers["x-first-death-queue"] != "q" {
					t.Errorf("its dead letter is %q with %v", dead.Body, dead.Headers)
				}
				target.Must(t, dead.Reject(true))

				after := openSealed(t, n)
				if m := after.get("q"); m.Format != sealed || string(m.Properties) != "red" || string(m.Body) != "[first]" {
					t.Errorf("a reader of the format gets %+v", m)
				}
				m := after.get("dead")
				if _, died := m.Headers().Get("x-death"); m.Format != sealed || string(m.Properties) != "blue" || string(m.Body) != "[second]" || !died {
					t.Errorf("a reader of the format gets the dead letter %+v", m)
				}
			})
		})
	}
}
