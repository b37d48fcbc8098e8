package api

import (
	"cmp"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/tablejson"
	"github.com/leveretmq/leveret/internal/version"
)

func (c *call) writeVersions(e *encoder) {
	e.text("rabbitmq_version", version.RabbitMQ)
	e.text("leveret_version", version.String())
	e.text("erlang_version", "")
	e.text("erlang_full_version", runtime.Version())
	e.text("rates_mode", "basic")
	types := c.actor.ExchangeTypes()
	e.objects("exchange_types", len(types), func(i int) {
		e.text("name", types[i])
		e.text("description", types[i]+" exchange")
		e.bool("enabled", true)
	})
}

func getOverview(c *call) error {
	sum := c.includePeers(c.actor.Overview(), "")
	var alarms []string
	for _, a := range c.alarms(false) {
		if !slices.Contains(alarms, a.resource) {
			alarms = append(alarms, a.resource)
		}
	}
	return c.reply(func(e *encoder) {
		c.writeVersions(e)
		e.text("management_version", version.RabbitMQ)
		e.text("product_name", "RabbitMQ")
		e.text("product_version", version.RabbitMQ)
		e.text("cluster_name", c.actor.ClusterName())
		e.text("node", c.node())
		e.bool("disable_stats", false)
		e.bool("enable_queue_totals", false)
		e.bool("is_op_policy_updating_enabled", true)
		e.int("statistics_db_event_queue", 0)
		e.texts("alarms", alarms)
		e.nested("message_stats", func() { e.measures(&sum.Reading, messageMeasures, c.history.messages) })
		e.nested("queue_totals", func() { e.measures(&sum.Reading, lengthMeasures, c.history.lengths) })
		e.nested("churn_rates", func() { e.measures(&sum.Reading, churnMeasures, span{}) })
		e.nested("object_totals", func() {
			e.int("connections", sum.Connections)
			e.int("channels", sum.Channels)
			e.int("consumers", sum.Consumers)
			e.int("exchanges", sum.Exchanges)
			e.int("queues", sum.Queues)
		})
		if status, err := c.actor.Node(); err == nil {
			writeListeners(e, &status, c.remoteField("/api/overview", "listeners"))
		}
	})
}

func writeListeners(e *encoder, status *admin.NodeStatus, remote []remoteObject) {
	e.objects("listeners", len(status.Listeners)+len(remote), func(i int) {
		if i >= len(status.Listeners) {
			e.remoteFields(remote[i-len(status.Listeners)])
			return
		}
		l := &status.Listeners[i]
		e.text("node", status.Name)
		e.text("protocol", l.Protocol)
		e.text("ip_address", l.IP)
		e.int("port", l.Port)
		e.bool("tls", l.TLS)
	})
	web := slices.DeleteFunc(slices.Clone(status.Listeners), func(l admin.Listener) bool { return l.Protocol != "http" && l.Protocol != "https" })
	e.objects("contexts", len(web), func(i int) {
		e.text("node", status.Name)
		e.text("description", "RabbitMQ Management")
		e.text("path", "/")
		e.text("ip", web[i].IP)
		e.text("port", strconv.Itoa(web[i].Port))
	})
}

func getVersion(c *call) error {
	e := newEncoder(c.w, http.StatusOK, nil)
	e.buf = tablejson.AppendString(nil, version.RabbitMQ)
	e.finish()
	return nil
}

func getClusterName(c *call) error {
	return c.reply(func(e *encoder) { e.text("name", c.actor.ClusterName()) })
}

func putClusterName(c *call) error {
	var body struct {
		Name *string `json:"name"`
	}
	err := c.decode(&body)
	if err := cmp.Or(err, present("name", body.Name)); err != nil {
		return err
	}
	return c.done(c.actor.SetClusterName(*body.Name))
}

func (c *call) nodeView() view[admin.NodeStatus] {
	return view[admin.NodeStatus]{name: func(s *admin.NodeStatus) string { return s.Name }, write: c.writeNode}
}

func (c *call) writeNode(e *encoder, status *admin.NodeStatus) {
	sum, alarms := c.actor.Overview(), c.actor.Alarms()
	e.text("name", status.Name)
	e.text("type", nodeType(c.actor.Self()))
	e.bool("no_queues", c.actor.Self().Gateway)
	e.bool("running", true)
	e.bool("being_drained", false)
	e.raw("partitions", "[]")
	e.raw("cluster_links", "[]")
	e.text("os_pid", strconv.Itoa(os.Getpid()))
	e.int64("uptime", time.Since(status.Started).Milliseconds())
	e.int("processors", runtime.GOMAXPROCS(0))
	e.int("proc_used", runtime.NumGoroutine())
	e.int("sockets_used", sum.Connections)
	e.int64("sockets_total", status.FilesLimit)
	e.int64("fd_total", status.FilesLimit)
	e.int64("mem_limit", status.MemoryLimit)
	e.bool("mem_alarm", slices.Contains(alarms, "memory"))
	e.int64("disk_free_limit", status.DiskFreeLimit)
	e.bool("disk_free_alarm", slices.Contains(alarms, "disk"))
	e.measures(&sum.Reading, resourceMeasures, c.history.node)
	e.measures(&sum.Reading, churnMeasures, c.history.node)
	e.text("db_dir", status.DataDir)
	e.texts("config_files", status.ConfigFiles)
	e.texts("log_files", status.LogFiles)
	e.texts("enabled_plugins", status.EnabledPlugins)
	c.writeVersions(e)
	writeListeners(e, status, nil)
}

func nodeType(m cluster.Member) string {
	if m.RAM {
		return "ram"
	}
	return "disc"
}

// absentNode is all that can be said of a member that does not answer.
func absentNode(m cluster.Member) remoteObject {
	return remoteObject{
		"name": tablejson.AppendString(nil, m.Name), "type": tablejson.AppendString(nil, nodeType(m)),
		"no_queues": strconv.AppendBool(nil, m.Gateway), "running": []byte("false"),
	}
}

func listNodes(c *call) error {
	status, err := c.actor.Node()
	if err != nil {
		return err
	}
	remote := c.remoteRows("name")
	for _, m := range c.actor.Members() {
		if !m.Self && !c.forPeer && !slices.ContainsFunc(remote, func(row remoteObject) bool { return row.text("name") == m.Name }) {
			remote = append(remote, absentNode(m))
		}
	}
	return c.nodeView().listWith(c, "name", []admin.NodeStatus{status}, remote)
}

func getNode(c *call) error {
	status, err := c.actor.Node()
	switch m, known := c.actor.MemberNamed(c.r.PathValue("node")); {
	case err != nil || m.Self:
		return c.nodeView().one(c, status, err)
	case !known || c.forPeer:
		return admin.ErrNotFound
	case !m.Running:
		return c.reply(func(e *encoder) { e.remoteFields(absentNode(m)) })
	default:
		return c.relay([]cluster.Member{m})
	}
}
