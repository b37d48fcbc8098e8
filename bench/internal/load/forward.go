package load

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/report"
	"github.com/leveretmq/leveret/frame"
)

// declareDeadLettering declares a queue, and another for its dead letters.
func (r *round) declareDeadLettering(s Spec) (source, dead string, err error) {
	targets, err := r.declareQueues("dead", 1, s.arguments())
	if err != nil {
		return "", "", err
	}
	arguments := s.arguments().
		With("x-dead-letter-exchange", frame.String("")).
		With("x-dead-letter-routing-key", frame.String(targets[0]))
	sources, err := r.declareQueues("q", 1, arguments)
	if err != nil {
		return "", "", err
	}
	return sources[0], targets[0], nil
}

// forwarded plans for messages that are published to one queue and consumed from another.
func forwarded(s Spec, from, to string) plan {
	p, _ := spread(s, []route{{key: from}})
	p.sinks = []*sink{newSink(to, 0, p.streams)}
	return p
}

func runDeadLetter(r *round, s Spec) (report.Sample, error) {
	work, dead, err := r.declareDeadLettering(s)
	if err != nil {
		return nil, err
	}
	p := forwarded(s, work, dead)
	p.unordered = s.Consumers > 1 // since they race to reject
	rejected := newSink(work, 0, p.streams)
	rejected.rejects = true
	p.sinks = append(p.sinks, rejected)
	return r.runPlan(s, p)
}

// runShovel has the broker move messages between two of its own queues, over
// connections to its own address, as it would between two brokers.
func runShovel(r *round, s Spec) (report.Sample, error) {
	queues, err := r.declareQueues("q", 2, s.arguments())
	if err != nil {
		return nil, err
	}
	uri := r.target.Address.Secret()
	definition, _ := json.Marshal(map[string]any{"value": map[string]any{ // which holds nothing that could fail
		"src-uri": uri, "src-queue": queues[0], "dest-uri": uri, "dest-queue": queues[1],
		"ack-mode": "on-confirm", "src-prefetch-count": 1000,
	}})
	shovel := r.resource("parameters/shovel", r.prefix+"shovel")
	err = r.request(http.MethodPut, shovel, definition)
	if refusal, ok := errors.AsType[*client.StatusError](err); ok && refusal.Status == http.StatusBadRequest {
		return nil, Lack("shovels") // a refusal's text may quote the password
	} else if err != nil {
		return nil, err
	}
	sample, err := r.runPlan(s, forwarded(s, queues[0], queues[1]))
	return sample, errors.Join(err, r.request(http.MethodDelete, shovel, nil))
}

// runOtherNode declares queues through another node, which then holds them, and uses them through this one.
func runOtherNode(r *round, s Spec) (report.Sample, error) {
	if r.target.OtherNode.HostPort == "" {
		return nil, Lack("--other-node")
	}
	own := r.target.Address
	r.target.Address = r.target.OtherNode
	queues, err := r.declareQueues("q", s.Queues, s.arguments())
	r.target.Address = own
	if err != nil {
		return nil, err
	}
	return r.runPlan(s, directPlan(s, queues))
}
