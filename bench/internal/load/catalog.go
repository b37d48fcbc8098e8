// Package load defines the loads and runs one round of one on one target.
//
// Invariants:
//   - A round yields figures only if every message that it should receive came
//     once, and in order wherever a broker owes order.
//   - Streaming a message takes no allocation, lock or clock read of its own.
//   - No goroutine parks or yields while it holds a lock, and every busy loop runs
//     out of credit, so one thread can serve them all.
//   - A round deletes what it declared, however it ends, except what it exists to leave.
package load

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/report"
)

// Load is a named way to exercise a broker.
type Load struct {
	Name    string
	Summary string
	Spec    Spec
	// Plain names the load that is most like this one without its feature, if it has one.
	Plain string

	kind     string // its name in the catalog, if it has another
	headline report.Metric
	flags    string // the settings that have an effect, separated by spaces
	run      func(*round, Spec) (report.Sample, error)
	copyable bool // a relay can stand in for the broker, given a plain enough Spec

	protocol  client.Protocol // the interface that it is about, unless that is plain AMQP
	transport transport
}

// Kind returns the load's name in the catalog.
func (l Load) Kind() string { return cmp.Or(l.kind, l.Name) }

// Rename gives the load another name in reports.
func (l *Load) Rename(name string) { l.kind, l.Name = l.Kind(), name }

// Takes reports whether the flag of that name has an effect on the load.
func (l Load) Takes(flag string) bool { return slices.Contains(strings.Fields(l.flags), flag) }

// Headline returns the metric by which brokers are compared. Rates say nothing
// when the generator sets them.
func (l Load) Headline() report.Metric {
	if l.headline == report.Rate && l.Spec.Rate > 0 && l.Takes("duration") {
		return report.P99
	}
	return l.headline
}

func (l Load) judgedBy(headline report.Metric) Load {
	l.headline = headline
	return l
}

// HasBareCopy reports whether a copy of bytes is a meaningful limit for the load.
func (l Load) HasBareCopy() bool {
	s := l.Spec
	return l.copyable && s.Publishers == 1 && s.Queues == 1 && s.Consumers == 1 &&
		s.Confirms == 0 && s.AckEvery == 0 && s.Priorities == 0 && !s.Persistent
}

const (
	timeFlags    = " duration warmup"
	queueFlags   = " queue-type queue-arg"
	consumeFlags = " prefetch ack-every"
	streamFlags  = "publishers consumers queues size rate window confirms headers priorities persistent unbatched" +
		consumeFlags + queueFlags + timeFlags

	defaultDuration = 5 * time.Second
	defaultQueue    = "leveret-bench.backlog"
)

// timed completes the Spec of a load that runs for a set time.
func timed(s Spec) Spec {
	s.Publishers, s.Consumers, s.Queues = max(s.Publishers, 1), max(s.Consumers, 1), max(s.Queues, 1)
	s.Duration, s.Warmup = defaultDuration, time.Second
	return s
}

func direct(name, summary string, headline report.Metric, s Spec) Load {
	return Load{Name: name, Summary: summary, Spec: timed(s), headline: headline, flags: streamFlags, run: runDirect, copyable: true}
}

var (
	smallSpec   = Spec{Size: 16, Window: 20_000}
	kibSpec     = Spec{Size: 1024, Window: 5000}
	largeSpec   = Spec{Size: 64 << 10, Window: 100}
	latencySpec = Spec{Size: 16, Window: 1}
	durableSpec = Spec{Size: 1024, Window: 5000, Persistent: true, Confirms: 1000, Prefetch: 1000, AckEvery: 100}
)

var core = []Load{
	direct("small", "16 B, transient, auto-ack", report.Rate, smallSpec),
	direct("1k", "1 KiB, transient, auto-ack", report.Rate, kibSpec),
	direct("64k", "64 KiB, transient, auto-ack", report.Rate, largeSpec),
	direct("durable", "1 KiB, persistent, confirmed and acked", report.Rate, durableSpec),
	{
		Name: "fanout", Summary: "1 KiB to ten queues; deliveries are counted",
		Spec:     timed(Spec{Size: 1024, Window: 2000, Queues: 10}),
		headline: report.Rate, run: runFanout,
		flags: streamFlags,
	},
	{
		Name: "topic", Summary: "1,000 wildcard bindings and a new key for each message",
		Spec:     timed(smallSpec),
		headline: report.Rate, run: runTopic,
		flags: strings.Replace(streamFlags, " queues", "", 1),
	},
	direct("priority", "16 B at mixed priorities from 0 to 10", report.Rate, Spec{Size: 16, Window: 20_000, Priorities: 10}),
	direct("latency", "one message at a time, publish to delivery", report.P50, latencySpec),
}

var realistic = []Load{
	direct("unbatched", "one write and one ack for each message, ten headers", report.Rate,
		Spec{Size: 256, Window: 1000, Headers: 10, Unbatched: true, Prefetch: 1000, AckEvery: 1}),
	direct("publishers", "100 publishers with one unconfirmed message each, 100 queues", report.Rate,
		Spec{Publishers: 100, Queues: 100, Size: 1024, Window: 5000, Persistent: true, Confirms: 1}),
	direct("workers", "100 consumers of one queue, prefetch 1", report.Rate,
		Spec{Consumers: 100, Size: 256, Window: 1000, Prefetch: 1, AckEvery: 1}),
	{
		Name: "rpc", Summary: "ten callers and a server over direct reply-to",
		Spec:     timed(Spec{Publishers: 10, Size: 256}),
		headline: report.Rate, run: runRPC,
		flags: "publishers consumers size" + queueFlags + timeFlags,
	},
	{
		Name: "churn", Summary: "connect, declare, bind, publish, close",
		Spec:     timed(Spec{Publishers: 8, Size: 256}),
		headline: report.Rate, run: runChurn,
		flags: "publishers size" + timeFlags,
	},
	{
		Name: "lone-confirm", Summary: "a lone publisher's confirms while small saturates the broker",
		Spec:     timed(Spec{Size: 1024, Window: 1000, Persistent: true, Confirms: 1}),
		headline: report.ConfirmP50, run: runLoneConfirm,
		flags: streamFlags,
	},
	{
		Name: "tail", Summary: "100,000 a second while a backlog drains and leaves sparse storage",
		Spec:     timed(Spec{Size: 256, Window: 20_000, Rate: 100_000, Count: 2_000_000, Rest: 5 * time.Second}),
		headline: report.P999, run: runTail,
		flags: streamFlags + " count rest compressible",
	},
}

var shapes = []Load{
	direct("steady-50k", "50,000 a second, each written alone", report.P50, Spec{Size: 16, Window: 20_000, Rate: 50_000, Unbatched: true}),
	direct("steady-2k", "2,000 a second, for the CPU that each takes", report.CPUPerMessage, Spec{Size: 16, Window: 20_000, Rate: 2000, Unbatched: true}),
	direct("1m", "1 MiB, transient, auto-ack", report.Rate, Spec{Size: 1 << 20, Window: 8}),
	{
		Name: "fanout-200", Summary: "1 KiB to 200 queues; deliveries are counted",
		Spec:     timed(Spec{Size: 1024, Window: 2000, Queues: 200}),
		headline: report.Rate, run: runFanout,
		flags: streamFlags,
	},
	direct("consumers-50", "1 KiB to 50 consumers of one queue, prefetch 100, an ack each", report.Rate,
		Spec{Size: 1024, Window: 5000, Consumers: 50, Prefetch: 100, AckEvery: 1}),
}

var secure = overTLS("small", "1k", "64k", "durable", "latency", "workers", "rpc")

// overTLS returns loads of the catalog's first two groups, on a broker's amqps address.
func overTLS(names ...string) (loads []Load) {
	for _, l := range slices.Concat(core, realistic) {
		if slices.Contains(names, l.Name) {
			l.Plain = l.Name
			l.Name = "tls-" + l.Plain
			l.Summary = l.Plain + " over TLS"
			l.protocol = client.AMQPS
			l.copyable = false
			loads = append(loads, l)
		}
	}
	return loads
}

var scale = []Load{
	{
		Name: "expiry", Summary: "lateness of messages with random TTLs, dead-lettered",
		Spec:     Spec{Count: 1_000_000, Size: 16, TTL: 10 * time.Second, Confirms: 1000},
		headline: report.Max, run: runExpiry,
		flags: "count size ttl rate confirms headers persistent" + consumeFlags + queueFlags,
	},
	{
		Name: "fill", Summary: "publish confirmed persistent messages to --queue and leave them",
		Spec:     Spec{Count: 1_000_000, Size: 256, Queue: defaultQueue, Persistent: true, Confirms: 1000},
		headline: report.Rate, run: runFill,
		flags: "count size queue rate confirms headers persistent compressible ttl delay" + queueFlags,
	},
	{
		Name: "drain", Summary: "consume and check what fill or sparse left, then delete --queue",
		Spec:     Spec{Queue: defaultQueue, Prefetch: 1000, AckEvery: 100},
		headline: report.Rate, run: runDrain,
		flags: "count queue" + consumeFlags,
	},
	{
		Name: "sparse", Summary: "pass --bytes through a busy queue; leave one in 1,000 in --queue",
		Spec:     Spec{Bytes: 10 << 30, Queue: defaultQueue, Size: 1024, Window: 5000, Persistent: true, Confirms: 1000, Prefetch: 1000, AckEvery: 100},
		headline: report.Rate, run: runSparse,
		flags: "bytes size queue rate window confirms headers persistent compressible" + consumeFlags + queueFlags,
	},
	{
		Name: "idle-queues", Summary: "memory and idle CPU of durable queues holding one message each",
		Spec:     Spec{Count: 100_000, Size: 256, Duration: defaultDuration, Warmup: time.Second},
		headline: report.MemoryEach, run: runIdleQueues,
		flags: "count size" + queueFlags + timeFlags,
	},
	{
		Name: "idle-connections", Summary: "memory and idle CPU of open connections",
		Spec:     Spec{Count: 10_000, Duration: defaultDuration, Warmup: time.Second},
		headline: report.MemoryEach, run: runIdleConnections,
		flags: "count" + timeFlags,
	},
}

// Catalog returns every load.
func Catalog() []Load { return slices.Concat(core, realistic, shapes, secure, features, scale) }

// Select returns the loads that names list, singly or by group, each once.
func Select(names []string) ([]Load, error) {
	groups := map[string][]Load{
		"core": core, "realistic": realistic, "all": slices.Concat(core, realistic),
		"shapes": shapes, "tls": secure, "features": features,
	}
	var known []string
	for _, l := range Catalog() {
		groups[l.Name] = []Load{l}
		known = append(known, l.Name)
	}
	var loads []Load
	for _, name := range names {
		group, ok := groups[name]
		if !ok {
			return nil, fmt.Errorf("unknown load %q: choose core, realistic, all, shapes, tls, features or any of %s", name, strings.Join(known, ", "))
		}
		for _, l := range group {
			if !slices.ContainsFunc(loads, func(chosen Load) bool { return chosen.Name == l.Name }) {
				loads = append(loads, l)
			}
		}
	}
	return loads, nil
}
