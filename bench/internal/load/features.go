package load

import (
	"strings"
	"time"

	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/report"
)

const (
	clientFlags = "publishers consumers size rate window persistent" + timeFlags
	stompFlags  = clientFlags + " confirms unbatched" + consumeFlags
	// oneQueueFlags are for a load whose queues are given by its nature.
	oneQueueFlags = stompFlags + " headers" + queueFlags
)

// feature is a kind of load that comes in several sizes.
type feature struct {
	flags     string
	run       func(*round, Spec) (report.Sample, error)
	protocol  client.Protocol
	transport transport
}

// load returns one size of the feature, which is compared with plain where no peer has it.
func (f feature) load(name, plain, summary string, s Spec) Load {
	return Load{
		Name: name, Summary: summary, Spec: timed(s), Plain: plain,
		headline: report.Rate, flags: f.flags, run: f.run, protocol: f.protocol, transport: f.transport,
	}
}

func (f feature) overSTOMP(protocol client.Protocol) feature {
	f.flags = strings.Replace(f.flags, oneQueueFlags, stompFlags, 1)
	f.protocol = protocol
	f.transport = overSTOMP(protocol)
	return f
}

// with returns a changed copy of the Spec.
func (s Spec) with(change func(*Spec)) Spec {
	change(&s)
	return s
}

var (
	transactions = feature{flags: clientFlags + " queues headers commit-every" + consumeFlags + queueFlags, run: runDirect}
	basicGet     = feature{flags: clientFlags + " ack-every" + queueFlags, run: runDirect, transport: overGet}
	byHeaders    = feature{flags: oneQueueFlags + " bindings", run: runHeaders}
	deadLetters  = feature{flags: oneQueueFlags, run: runDeadLetter}
	delays       = feature{flags: oneQueueFlags + " delay", run: runDelay}
	selectors    = feature{flags: oneQueueFlags, run: runSelectors}
	grouped      = feature{flags: oneQueueFlags + " groups", run: runGroups}
	otherNode    = feature{flags: streamFlags, run: runOtherNode}
	shovels      = feature{flags: oneQueueFlags, run: runShovel, protocol: client.HTTP}
	httpPublish  = feature{flags: clientFlags + queueFlags, run: runDirect, protocol: client.HTTP, transport: overHTTPPublish}
	httpGet      = feature{flags: clientFlags + queueFlags, run: runDirect, protocol: client.HTTP, transport: overHTTPGet}
	stomp        = feature{flags: oneQueueFlags + " queues", run: runDirect}.overSTOMP(client.STOMP)
	webSocket    = stomp.overSTOMP(client.WebSocket)

	// ackedSpec has a prefetch, without which one consumer could take all that several should share.
	ackedSpec     = Spec{Size: 16, Window: 5000, Prefetch: 1000, AckEvery: 100}
	selectorsSpec = ackedSpec.with(func(s *Spec) { s.Consumers = 4 })
	// The numbers of groups are prime, or a broker that merely takes consumers in turn would seem to keep them.
	groupsSpec = selectorsSpec.with(func(s *Spec) { s.Groups = 101 })
)

func committing(every int) Spec {
	return Spec{Size: 1024, Window: 5000, Persistent: true, CommitEvery: every, Prefetch: 1000, AckEvery: 100}
}

func importing(name, summary string, count, each int) Load {
	return Load{
		Name: name, Summary: summary, Spec: Spec{Count: count, Queues: each},
		headline: report.Rate, flags: "count queues", run: runImport, protocol: client.HTTP,
	}
}

var features = []Load{
	transactions.load("tx-1", "durable", "a commit for each persistent message of 1 KiB", committing(1)),
	transactions.load("tx-100", "durable", "a commit for every 100", committing(100)),
	basicGet.load("get", "small", "one basic.get at a time, 16 B", Spec{Size: 16, Window: 1000}),
	basicGet.load("get-64k", "64k", "the same with 64 KiB and an ack each", Spec{Size: 64 << 10, Window: 100, AckEvery: 1}),
	byHeaders.load("headers", "small", "a headers exchange with 4 bindings", Spec{Size: 16, Window: 20_000, Bindings: 4}),
	byHeaders.load("headers-1000", "small", "the same with 1,000", Spec{Size: 16, Window: 2000, Bindings: 1000}),
	deadLetters.load("dead-letter", "small", "every message is rejected, and consumed as a dead letter", ackedSpec),
	deadLetters.load("dead-letter-durable", "durable", "the same as durable", durableSpec),
	delays.load("delay", "small", "16 B through an exchange that delays for 10 ms",
		Spec{Size: 16, Window: 200_000, Delay: 10 * time.Millisecond}),
	delays.load("delay-durable", "durable", "the same as durable",
		durableSpec.with(func(s *Spec) { s.Window, s.Delay = 100_000, 10*time.Millisecond })),
	selectors.load("selectors", "small", "4 consumers of one queue, each with a selector", selectorsSpec),
	selectors.load("selectors-100", "small", "the same with 100", selectorsSpec.with(func(s *Spec) { s.Consumers = 100 })),
	grouped.load("groups", "small", "101 message groups over 4 consumers", groupsSpec),
	grouped.load("groups-10k", "small", "10,007 groups over 50 consumers",
		Spec{Size: 16, Window: 20_000, Prefetch: 100, AckEvery: 10, Consumers: 50, Groups: 10_007}),
	stomp.load("stomp", "small", "small over STOMP", smallSpec),
	stomp.load("stomp-1k", "1k", "1k over STOMP", kibSpec),
	stomp.load("stomp-64k", "64k", "64k over STOMP", largeSpec),
	stomp.load("stomp-durable", "durable", "durable over STOMP, with a receipt and an ack for each message",
		durableSpec.with(func(s *Spec) { s.AckEvery = 1 })),
	selectors.overSTOMP(client.STOMP).load("stomp-selectors", "stomp", "selectors over STOMP", selectorsSpec),
	grouped.overSTOMP(client.STOMP).load("stomp-groups", "stomp", "groups over STOMP", groupsSpec),
	webSocket.load("websocket", "small", "small over STOMP over WebSocket", smallSpec),
	webSocket.load("websocket-64k", "64k", "the same for 64k", largeSpec),
	webSocket.load("websocket-latency", "latency", "the same for latency", latencySpec).judgedBy(report.P50),
	otherNode.load("other-node", "small", "small with its queue on --other-node", smallSpec),
	otherNode.load("other-node-64k", "64k", "the same for 64k", largeSpec),
	otherNode.load("other-node-durable", "durable", "the same for durable", durableSpec),
	shovels.load("shovel", "small", "16 B through a shovel between two queues", Spec{Size: 16, Window: 5000}),
	shovels.load("shovel-durable", "durable", "the same as durable", durableSpec),
	httpPublish.load("http-publish", "small", "4 clients publish 16 B through the HTTP API", Spec{Size: 16, Window: 1000, Publishers: 4, Unbatched: true}),
	httpPublish.load("http-publish-64k", "64k", "the same with 64 KiB", Spec{Size: 64 << 10, Window: 100, Publishers: 4, Unbatched: true}),
	httpGet.load("http-get", "small", "4 clients get 16 B through the HTTP API", Spec{Size: 16, Window: 1000, Consumers: 4}),
	httpGet.load("http-get-64k", "64k", "the same with 64 KiB", Spec{Size: 64 << 10, Window: 100, Consumers: 4}),
	importing("import", "30 files of definitions, each with 10 bound queues", 300, 10),
	importing("import-large", "one file with 2,000", 2000, 2000),
}
