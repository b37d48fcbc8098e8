package load

import (
	"errors"
	"fmt"
	"slices"

	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/report"
	"github.com/leveretmq/leveret/frame"
)

// topicBindings is how many wildcard bindings the topic load makes.
const topicBindings = 1000

// routing is an exchange with the bindings that each queue gets, and what is sent to it.
type routing struct {
	exchange frame.ExchangeDeclare
	bindings []frame.QueueBind
	key      string
	headers  [][]header // those of successive messages, if they have any
}

func runFanout(r *round, s Spec) (report.Sample, error) {
	return r.runRouted(s, routing{exchange: frame.ExchangeDeclare{Type: "fanout"}, bindings: []frame.QueueBind{{}}})
}

func runTopic(r *round, s Spec) (report.Sample, error) {
	// The words of a key are hexadecimal, so only the first pattern matches.
	bindings := []frame.QueueBind{{RoutingKey: "load.*.*.*"}}
	patterns := []string{"service%d.*.*.*", "service%d.#", "*.region%d.#", "load.*.kind%d.*"}
	for i := 1; i < topicBindings; i++ {
		bindings = append(bindings, frame.QueueBind{RoutingKey: fmt.Sprintf(patterns[i%len(patterns)], i)})
	}
	return r.runRouted(s, routing{exchange: frame.ExchangeDeclare{Type: "topic"}, bindings: bindings, key: "load." + keyBlanks})
}

// runHeaders sends messages that match each binding in turn, and no other.
func runHeaders(r *round, s Spec) (report.Sample, error) {
	how := routing{exchange: frame.ExchangeDeclare{Type: "headers"}}
	for i := range s.Bindings {
		customer := header{"customer", fmt.Sprint("customer-", i)}
		region := header{"region", fmt.Sprint("region-", i%5)}
		match := []header{{"x-match", "all"}, region, customer}
		if i%4 == 3 {
			match = []header{{"x-match", "any"}, customer, {"agent", fmt.Sprint("agent-", i)}}
		}
		how.bindings = append(how.bindings, frame.QueueBind{Arguments: appendHeaders(nil, match)})
		how.headers = append(how.headers, []header{{"format", "json"}, region, customer})
	}
	return r.runRouted(s, how)
}

func delayedExchange(name string) frame.ExchangeDeclare {
	return frame.ExchangeDeclare{
		Exchange: name, Type: "x-delayed-message",
		Arguments: frame.AppendField(nil, "x-delayed-type", frame.String("direct")),
	}
}

func runDelay(r *round, s Spec) (report.Sample, error) {
	// Declared alone first, so that no other refusal is taken for a lack.
	err := r.declareExchange(delayedExchange(r.prefix+"probe"), nil)
	if refusal, ok := errors.AsType[*client.Refusal](err); ok && refusal.Code != frame.AccessRefused {
		return nil, Lack("delayed exchanges")
	} else if err != nil {
		return nil, err
	}
	return r.runRouted(s, routing{exchange: delayedExchange(""), bindings: []frame.QueueBind{{}}})
}

// runRouted sends through an exchange that routes every message to every queue.
func (r *round) runRouted(s Spec, how routing) (report.Sample, error) {
	queues, err := r.declareQueues("q", s.Queues, s.arguments())
	if err != nil {
		return nil, err
	}
	how.exchange.Exchange = r.prefix + how.exchange.Type
	p, _ := spread(s, []route{{exchange: how.exchange.Exchange, key: how.key, changingKey: how.key != ""}})
	if how.headers != nil {
		for i, cycle := range p.cycles {
			p.cycles[i] = withEach(cycle, how.headers)
		}
	}
	p.copies = len(queues)
	p.grace = s.Delay
	p.unordered = s.Delay > 0
	var bindings []frame.QueueBind
	for _, queue := range queues {
		p.sinks = append(p.sinks, newSink(queue, 0, p.streams))
		for _, binding := range how.bindings {
			binding.Queue = queue
			bindings = append(bindings, binding)
		}
	}
	if err := r.declareExchange(how.exchange, bindings); err != nil {
		return nil, err
	}
	return r.runPlan(s, p)
}

// withEach repeats a cycle for each set of headers.
func withEach(cycle []route, headers [][]header) []route {
	routes := slices.Repeat(cycle, len(headers))
	for i := range routes {
		routes[i].headers = headers[i/len(cycle)]
	}
	return routes
}
