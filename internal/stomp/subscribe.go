package stomp

import (
	"cmp"
	"math"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/selector"
)

// A consumer's tag is one of these and then its id or, if it has none, its destination.
const (
	namedTag   = "T_"
	unnamedTag = "Q_"
	// maxID bounds either.
	maxID = 1024
)

type subscription struct {
	id    string // empty if it has none
	queue string
	topic bool
	// acknowledged says that the client sends ACK, and cumulative that one covers the earlier messages too.
	acknowledged, cumulative bool
	settledUpTo              uint64
}

// tagOf returns the consumer tag that a SUBSCRIBE or an UNSUBSCRIBE means, and its id if it has one.
func tagOf(f *Frame) (tag, id string, err error) {
	header, named := f.Get("id")
	destination, addressed := f.Get("destination")
	id = string(header)
	switch {
	case !named && asksDurable(f):
		return "", "", problemf("Missing Header", "Header 'id' is required for durable subscriptions")
	case strings.HasPrefix(id, tempQueuePrefix):
		return "", "", problemf("Invalid id", "%s 'id' may not start with %s\n", f.Command, tempQueuePrefix)
	case len(id) > maxID:
		return "", "", problemf("Invalid id", "%s 'id' may not be longer than %d bytes\n", f.Command, maxID)
	case named:
		return namedTag + id, id, nil
	case addressed:
		return unnamedTag + string(destination), "", nil
	}
	return "", "", problemf("Missing destination or id", "%s must include a 'destination' or 'id' header", f.Command)
}

func (c *connection) subscribe(f *Frame) error {
	d, err := destinationOf(f)
	if err = cmp.Or(err, c.mayAskNodes()); err != nil {
		return err
	}
	s := &subscription{queue: string(d.key), topic: d.kind == toTopic}
	request, prefetch, err := s.read(f)
	if err != nil {
		return err
	}
	if c.subscriptions[request.Tag] != nil {
		return fatalf("Duplicated subscription identifier", "A subscription identified by '%s' already exists.", request.Tag)
	}
	var def catalog.Queue
	if d.kind != toExistingQueue {
		if def, err = c.declareFor(d, f, &request); err != nil {
			return err
		}
		s.queue = def.Name
	}
	if len(d.exchange) > 0 {
		err = c.Client.Bind(catalog.Binding{Source: string(d.exchange), Destination: s.queue, Key: string(d.key)})
	}
	if err == nil {
		c.session.SetPrefetch(prefetch, false)
		err = c.consume(s, request)
	}
	if err != nil && def.AutoDelete {
		_, _ = c.Client.DeleteQueue(s.queue, true, true) // no consumer will leave it, so nothing else would
	}
	if err != nil || !def.Durable {
		return err
	}
	return c.receiptWhenDefined(f)
}

// read takes in the headers that are about the consumer.
func (s *subscription) read(f *Frame) (request broker.Subscription, prefetch int, err error) {
	request.Tag, s.id, err = tagOf(f)
	if err != nil {
		return request, 0, err
	}
	switch mode, given := f.Get("ack"); {
	case !given || string(mode) == "auto":
		request.AutoAck = true
	case string(mode) == "client" || string(mode) == "client-individual":
		s.acknowledged, s.cumulative = true, string(mode) == "client"
	default:
		return request, 0, invalidHeader("'ack' must be auto, client or client-individual\n")
	}
	var count uint64
	if value, given := f.Get("prefetch-count"); given {
		if count, err = number(Header{[]byte("prefetch-count"), value}, math.MaxInt32); err != nil {
			return request, 0, err
		}
	}
	condition, _ := f.Get("selector")
	// STOMP's headers are all text, so a selector must be able to compare them with numbers.
	text := selector.ConvertStrings + strings.TrimPrefix(string(condition), selector.ConvertStrings)
	request.Selector, err = message.ParseSelector(text)
	if err != nil {
		return request, 0, invalidHeader("%s\n", err)
	}
	if err := checkActiveMQHeaders(f); err != nil {
		return request, 0, err
	}
	request.Preferred = f.flag("activemq.exclusive", false)
	request.Arguments, err = argumentsOf(f, consumerArguments)
	return request, int(count), err
}

// declareFor declares a subscription's queue. If that is its own, the selector moves there, or what it skips would pile up.
func (c *connection) declareFor(d destination, f *Frame, request *broker.Subscription) (catalog.Queue, error) {
	def, err := queueFor(d, f)
	if err != nil {
		return def, err
	}
	if request.Selector != nil && d.kind != toQueue {
		def.Arguments = frame.AppendField(def.Arguments, broker.SelectorArgument, frame.String(request.Selector.String()))
		request.Selector = nil
	}
	_, err = c.Client.DeclareQueue(def)
	if err != nil || d.kind == toQueue {
		return def, err
	}
	return def, c.checkSameSelector(def, f)
}

// checkSameSelector refuses to resume a subscription with another selector, for its queue would go on applying the old one.
func (c *connection) checkSameSelector(def catalog.Queue, f *Frame) error {
	q := c.Broker.Queue(c.Client.Info().VHost, def.Name)
	if q == nil {
		return nil
	}
	wanted, current := selectorText(def.Arguments), selectorText(q.Info().Arguments)
	if _, shared := f.Get("x-queue-name"); wanted == current || shared && wanted == "" {
		return nil
	}
	return invalidHeader("The subscription exists with another 'selector'. To change it, subscribe as before and unsubscribe with 'durable:true'\n")
}

func selectorText(arguments frame.Table) string {
	v, _ := arguments.Get(broker.SelectorArgument)
	return strings.TrimPrefix(string(v.Data), selector.ConvertStrings)
}

func (c *connection) consume(s *subscription, request broker.Subscription) error {
	request.Queue = s.queue
	if _, err := c.session.Consume(c.Worker, request); err != nil {
		return err
	}
	if c.subscriptions == nil {
		c.subscriptions = map[string]*subscription{}
	}
	c.subscriptions[request.Tag] = s
	return nil
}

// receiptWhenDefined puts off a frame's receipt until what it did to the definitions is durable.
func (c *connection) receiptWhenDefined(f *Frame) error {
	b, receipt := c.Broker, receiptOf(f)
	if receipt == nil || !b.DefinitionsDirty() {
		return nil
	}
	var err error
	c.Await(func() { err = b.SyncDefinitions() }, func() {
		c.addReceipt(receipt)
		c.Committed(broker.Receipt{Err: err})
	})
	return errAnswered
}

func (c *connection) unsubscribe(f *Frame) error {
	tag, _, err := tagOf(f)
	if err = cmp.Or(err, c.mayAskNodes()); err != nil {
		return err
	}
	s := c.subscriptions[tag]
	if s == nil {
		return problemf("No subscription found", "UNSUBSCRIBE must refer to an existing subscription.\nSubscription to %q not found.\n", describe(tag))
	}
	delete(c.subscriptions, tag)
	c.session.Cancel(c.Worker, tag)
	if !s.topic || !asksDurable(f) {
		return nil
	}
	if _, err := c.Client.DeleteQueue(s.queue, false, false); err != nil {
		return err
	}
	return c.receiptWhenDefined(f)
}

func describe(tag string) string {
	if id, named := strings.CutPrefix(tag, namedTag); named {
		return "id='" + id + "'"
	}
	return "destination='" + strings.TrimPrefix(tag, unnamedTag) + "'"
}
