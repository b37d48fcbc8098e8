package openwire

import (
	"maps"
	"strings"
	"sync"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// A client refuses to send to a temporary destination that these topics have not told it of.
var advisoryTopics = map[codec.Type]string{
	codec.TypeTempQueue: "ActiveMQ.Advisory.TempQueue",
	codec.TypeTempTopic: "ActiveMQ.Advisory.TempTopic",
}

// maxAdvisoryConsumers bounds what one change costs on one connection. The client has one of its own.
const maxAdvisoryConsumers = 8

// temporary is a temporary queue or topic.
type temporary struct {
	kind codec.Type
	name string
}

// temporaries is the temporary destinations of all connections. Its lock also guards each connection's changes.
type temporaries struct {
	mu       sync.Mutex
	live     map[temporary]bool
	watchers map[*connection]struct{}
}

// advisories is a connection's subscriptions to the advisory topics.
type advisories struct {
	conn       *connection
	dispatcher front.Dispatcher
	consumers  map[*consumer]struct{}
	// changes says which destinations have come or gone. A creation and a deletion cancel out, so a stalled client costs bounded memory.
	changes map[temporary]bool
	posted  bool
	// foreign has the destinations of other nodes that the client has been told of, and foreignOrder has them oldest first.
	foreign      map[temporary]struct{}
	foreignOrder []temporary
}

func (a *advisories) open(c *connection) {
	a.conn = c
	a.dispatcher.Open(&c.Conn, a)
}

// Dispatch implements front.Source.
func (a *advisories) Dispatch() (done bool) {
	if a.conn.Net.Congested() {
		return false
	}
	a.conn.sendAdvisories()
	return true
}

func (c *connection) changeTemporary(t temporary, key string, add bool) (err error) {
	_, exists := c.temporaries[t]
	switch {
	case !strings.HasPrefix(t.name, c.id+":"):
		return errForeignID
	case exists == add:
		return nil
	case add && len(c.temporaries) >= maxObjects:
		return tooMany("temporary destinations")
	case t.kind == codec.TypeTempTopic:
	case add:
		_, err = c.Client.DeclareQueue(catalog.Queue{Name: key, Exclusive: true, Arguments: queueArguments})
	default:
		_, err = c.Client.DeleteQueue(key, true, false)
	}
	if err != nil {
		return err
	}
	c.temporaries[t] = struct{}{}
	if !add {
		delete(c.temporaries, t)
	}
	c.server.temporaries.change(t, add)
	c.sendAdvisories()
	return nil
}

func (all *temporaries) change(t temporary, add bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.live == nil {
		all.live = map[temporary]bool{}
	}
	all.live[t] = true
	if !add {
		delete(all.live, t)
	}
	for c := range all.watchers {
		a := &c.advisories
		if _, pending := a.changes[t]; pending {
			delete(a.changes, t)
			continue
		}
		if a.changes == nil {
			a.changes = map[temporary]bool{}
		}
		a.changes[t] = add
		if !a.posted {
			a.posted = true
			a.dispatcher.Wake()
		}
	}
}

// isAdvisory reports whether a destination is made of the advisory topics alone.
func isAdvisory(d codec.Destination) bool {
	for part := range parts(d) {
		name := string(part.Name)
		if part.Type != codec.TypeTopic || name != advisoryTopics[codec.TypeTempQueue] && name != advisoryTopics[codec.TypeTempTopic] {
			return false
		}
	}
	return true
}

// watch tells a consumer of the temporary destinations that exist, and from then on of each change.
func (c *connection) watch(k *consumer) {
	c.sendAdvisories()
	all, a := &c.server.temporaries, &c.advisories
	if a.consumers == nil {
		a.consumers = map[*consumer]struct{}{}
	}
	a.consumers[k] = struct{}{}
	all.mu.Lock()
	if all.watchers == nil {
		all.watchers = map[*connection]struct{}{}
	}
	all.watchers[c] = struct{}{}
	live := maps.Clone(all.live)
	all.mu.Unlock()
	k.advise(live)
}

func (c *connection) unwatch(k *consumer) {
	all, a := &c.server.temporaries, &c.advisories
	delete(a.consumers, k)
	if len(a.consumers) == 0 {
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.watchers, c)
		a.changes, a.posted = nil, false
	}
}

func (c *connection) sendAdvisories() {
	all, a := &c.server.temporaries, &c.advisories
	if len(a.consumers) == 0 {
		return
	}
	all.mu.Lock()
	changes := a.changes
	a.changes, a.posted = nil, false
	all.mu.Unlock()
	for k := range a.consumers {
		k.advise(changes)
	}
}

// adviseOfForeign tells the client of a message's reply address, which may belong to a connection to another node.
// No news of its end will come, so the oldest is withdrawn when there are too many.
func (c *connection) adviseOfForeign(d codec.Destination) {
	all, a := &c.server.temporaries, &c.advisories
	if len(a.consumers) == 0 || !c.Broker.Clustered() {
		return
	}
	t := temporary{d.Type, string(d.Name)}
	all.mu.Lock()
	local := all.live[t]
	all.mu.Unlock()
	if _, told := a.foreign[t]; told || local {
		return
	}
	if a.foreign == nil {
		a.foreign = map[temporary]struct{}{}
	}
	changes := map[temporary]bool{t: true}
	a.foreign[t], a.foreignOrder = struct{}{}, append(a.foreignOrder, t)
	if len(a.foreignOrder) > maxObjects {
		changes[a.foreignOrder[0]] = false
		delete(a.foreign, a.foreignOrder[0])
		a.foreignOrder = a.foreignOrder[1:]
	}
	for k := range a.consumers {
		k.advise(changes)
	}
}

func (k *consumer) advise(changes map[temporary]bool) {
	c := k.conn
	for t, added := range changes {
		topic := advisoryTopics[t.kind]
		if !strings.Contains(string(k.destination.Name), topic) {
			continue
		}
		c.lastDispatch++
		producer := codec.ID{Connection: []byte(c.server.id)}
		destination := codec.Destination{Type: codec.TypeTopic, Name: []byte(topic)}
		c.send(codec.TypeMessageDispatch, &codec.MessageDispatch{
			Consumer: k.id, Destination: destination, Type: codec.TypeMessage,
			Message: codec.Message{
				Producer: producer, Destination: destination, JMSType: []byte("Advisory"),
				ID:       codec.MessageID{Producer: producer, Sequence: c.server.advised.Add(1), BrokerSequence: c.lastDispatch},
				Advisory: codec.DestinationInfo{Destination: codec.Destination{Type: t.kind, Name: []byte(t.name)}, Remove: !added},
			},
		})
	}
}
