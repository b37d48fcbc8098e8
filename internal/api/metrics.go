package api

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/version"
)

const (
	metricsPath   = "/metrics"
	perObjectPath = "/metrics/per-object"
)

// scrape collects the metrics for one request, under the names of RabbitMQ's Prometheus plugin.
type scrape struct {
	actor  *admin.Actor
	status admin.NodeStatus
	totals broker.Totals
	// queues are listed one by one if perObject is set, and otherwise the totals stand for them.
	queues    []*broker.Queue
	perObject bool

	out   chan<- prometheus.Metric
	descs map[string]*prometheus.Desc
}

func serveMetrics(perObject bool) func(*call) error {
	return func(c *call) error {
		s := &scrape{actor: c.actor, perObject: perObject, descs: map[string]*prometheus.Desc{}}
		var badNode, badTotals, badQueues error
		s.status, badNode = c.actor.Node()
		s.totals, badTotals = c.actor.Totals()
		if self := c.actor.Self().ID; perObject || self != 0 {
			var queues []*broker.Queue
			queues, badQueues = c.actor.Queues("")
			s.takeQueues(queues, self)
		}
		if err := cmp.Or(badNode, badTotals, badQueues); err != nil {
			return err
		}
		registry := prometheus.NewRegistry()
		registry.MustRegister(s, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		// Two names that are not UTF-8 can come out as one label, which must not cost the whole scrape.
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(c.w, c.r)
		return nil
	}
}

// takeQueues keeps those that this node holds or leads, so that sums over a cluster's nodes count each once.
func (s *scrape) takeQueues(queues []*broker.Queue, self uint32) {
	if self == 0 {
		s.queues = queues
		return
	}
	t := &s.totals
	t.Queues, t.Ready, t.Unacked, t.ReadyBytes, t.UnackedBytes = 0, 0, 0, 0, 0
	for _, queue := range queues {
		q := queue.Info()
		if q.Node != self {
			continue
		}
		t.Queues++
		t.Ready += q.Ready
		t.Unacked += q.Unacked
		t.ReadyBytes += q.ReadyBytes
		t.UnackedBytes += q.UnackedBytes
		if s.perObject {
			s.queues = append(s.queues, queue)
		}
	}
}

// Describe sends nothing, which makes this an unchecked collector.
func (s *scrape) Describe(chan<- *prometheus.Desc) {}

// Collect is the registry's call.
func (s *scrape) Collect(out chan<- prometheus.Metric) {
	s.out = out
	s.collectNode()
	s.collectObjects()
	s.collectMessages()
	if !s.perObject {
		t := &s.totals
		s.collectQueue(&broker.QueueInfo{QueueStats: broker.QueueStats{Ready: t.Ready, Unacked: t.Unacked, ReadyBytes: t.ReadyBytes, UnackedBytes: t.UnackedBytes, Consumers: t.Consumers}})
	}
	for _, q := range s.queues {
		info := q.Info()
		labels := []string{"vhost", info.VHost, "queue", info.Name}
		s.collectQueue(&info, labels...)
		s.emit("queue_messages_published_total", "Messages published to the queue.", float64(info.Counters.Publish), labels...)
		s.emit("queue_messages_delivered_ack_total", "Messages delivered to consumers that acknowledge.", float64(info.Counters.Deliver), labels...)
		s.emit("queue_messages_delivered_total", "Messages delivered to consumers that do not acknowledge.", float64(info.Counters.DeliverNoAck), labels...)
		s.emit("queue_messages_redelivered_total", "Messages delivered again.", float64(info.Counters.Redeliver), labels...)
		s.emit("queue_messages_acked_total", "Messages acknowledged.", float64(info.Counters.Ack), labels...)
		s.emit("queue_process_memory_bytes", "Memory that the queue takes.", float64(info.Memory), labels...)
	}
}

// emit sends a counter if the name ends in _total, and otherwise a gauge. Labels are names and values in turn.
func (s *scrape) emit(name, help string, value float64, labels ...string) {
	var names, values []string
	for pair := range slices.Chunk(labels, 2) {
		names = append(names, pair[0])
		values = append(values, strings.ToValidUTF8(pair[1], "\uFFFD"))
	}
	if s.descs[name] == nil {
		s.descs[name] = prometheus.NewDesc("rabbitmq_"+name, help, names, nil)
	}
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	s.out <- prometheus.MustNewConstMetric(s.descs[name], kind, value, values...)
}

func (s *scrape) collectNode() {
	status := &s.status
	s.emit("build_info", "Versions.", 1, "rabbitmq_version", version.RabbitMQ, "leveret_version", version.String())
	s.emit("identity_info", "Names of the node and its cluster.", 1,
		"rabbitmq_node", status.Name, "rabbitmq_cluster", s.actor.ClusterName(), "rabbitmq_cluster_permanent_id", s.actor.ClusterID())
	s.emit("erlang_uptime_seconds", "Time since the node started.", time.Since(status.Started).Seconds())
	s.emit("process_resident_memory_bytes", "Memory that counts toward the alarm.", float64(status.MemoryUsed))
	s.emit("resident_memory_limit_bytes", "Memory at which the alarm is raised.", float64(status.MemoryLimit))
	s.emit("disk_space_available_bytes", "Free disk space.", float64(status.DiskFree))
	s.emit("disk_space_available_limit_bytes", "Free disk space at which the alarm is raised.", float64(status.DiskFreeLimit))
	s.emit("process_open_fds", "Open file descriptors.", float64(status.FilesUsed))
	s.emit("process_max_fds", "Limit on file descriptors.", float64(status.FilesLimit))
	raised := map[string]float64{}
	for _, resource := range s.actor.Alarms() {
		raised[resource] = 1
	}
	s.emit("alarms_memory_used_watermark", "Whether the memory alarm is raised.", raised["memory"])
	s.emit("alarms_free_disk_space_watermark", "Whether the disk alarm is raised.", raised["disk"])
}

func (s *scrape) collectObjects() {
	t := &s.totals
	s.emit("connections", "Open connections.", float64(t.Connections))
	s.emit("channels", "Open channels.", float64(t.Channels))
	s.emit("consumers", "Consumers.", float64(t.Consumers))
	s.emit("global_consumers", "Consumers.", float64(t.Consumers))
	s.emit("queues", "Queues.", float64(t.Queues))
	s.emit("connections_opened_total", "Connections opened.", float64(t.Churn.ConnectionsCreated))
	s.emit("connections_closed_total", "Connections closed.", float64(t.Churn.ConnectionsClosed))
	s.emit("channels_opened_total", "Channels opened.", float64(t.Churn.ChannelsCreated))
	s.emit("channels_closed_total", "Channels closed.", float64(t.Churn.ChannelsClosed))
	s.emit("queues_declared_total", "Declarations of queues.", float64(t.Churn.QueuesDeclared))
	s.emit("queues_created_total", "Queues created.", float64(t.Churn.QueuesCreated))
	s.emit("queues_deleted_total", "Queues deleted.", float64(t.Churn.QueuesDeleted))
	s.emit("connection_incoming_bytes_total", "Bytes received from clients.", float64(t.RecvBytes))
	s.emit("connection_outgoing_bytes_total", "Bytes sent to clients.", float64(t.SendBytes))
}

func (s *scrape) collectMessages() {
	c := &s.totals.Counters
	for _, m := range []struct {
		name, help string
		value      uint64
	}{
		{"received", "Messages received from publishers.", c.Publish},
		{"confirmed", "Messages confirmed to publishers.", c.Confirm},
		{"unroutable_dropped", "Messages dropped for want of a queue.", c.DropUnroutable},
		{"unroutable_returned", "Messages returned for want of a queue.", c.ReturnUnroutable},
		{"delivered", "Messages delivered or fetched.", c.DeliverGet()},
		{"delivered_consume_manual_ack", "Messages delivered to consumers that acknowledge.", c.Deliver},
		{"delivered_consume_auto_ack", "Messages delivered to consumers that do not acknowledge.", c.DeliverNoAck},
		{"delivered_get_manual_ack", "Messages fetched, to be acknowledged.", c.Get},
		{"delivered_get_auto_ack", "Messages fetched with no acknowledgement.", c.GetNoAck},
		{"get_empty", "Fetches from an empty queue.", c.GetEmpty},
		{"redelivered", "Messages delivered again.", c.Redeliver},
		{"acknowledged", "Messages acknowledged.", c.Ack},
	} {
		s.emit("global_messages_"+m.name+"_total", m.help, float64(m.value))
	}
}

func (s *scrape) collectQueue(q *broker.QueueInfo, labels ...string) {
	s.emit("queue_messages", "Messages that are ready or unacknowledged.", float64(q.Ready+q.Unacked), labels...)
	s.emit("queue_messages_ready", "Messages that wait for a consumer.", float64(q.Ready), labels...)
	s.emit("queue_messages_unacked", "Messages that wait for an acknowledgement.", float64(q.Unacked), labels...)
	s.emit("queue_messages_bytes", "Size of the ready and unacknowledged messages.", float64(q.ReadyBytes+q.UnackedBytes), labels...)
	s.emit("queue_messages_ready_bytes", "Size of the ready messages.", float64(q.ReadyBytes), labels...)
	s.emit("queue_messages_unacked_bytes", "Size of the unacknowledged messages.", float64(q.UnackedBytes), labels...)
	s.emit("queue_consumers", "Consumers.", float64(q.Consumers), labels...)
}
