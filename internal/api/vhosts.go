package api

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
)

func (c *call) vhostView() view[catalog.VHost] {
	return view[catalog.VHost]{name: func(v *catalog.VHost) string { return v.Name }, write: c.writeVHost}
}

func (c *call) writeVHost(e *encoder, v *catalog.VHost) {
	metadata := func() {
		e.text("description", v.Description)
		e.texts("tags", v.Tags)
		e.text("default_queue_type", c.actor.DefaultQueueType(*v))
	}
	e.text("name", v.Name)
	metadata()
	e.nested("metadata", func() {
		metadata()
		if v.Protected {
			e.bool("protected_from_deletion", true)
		}
	})
	e.bool("tracing", v.Tracing)
	e.bool("protected_from_deletion", v.Protected)
	states := map[string]string{}
	for _, m := range c.actor.Members() {
		states[m.Name] = "running"
		if !m.Up {
			states[m.Name] = "nodedown"
		} else if !m.Running {
			states[m.Name] = "stopped"
		}
	}
	e.marshal("cluster_state", states)
	r := &c.includePeers(c.actor.ReadVHosts(*v), v.Name).Reading
	e.measures(r, lengthMeasures, c.history.lengths)
	e.measures(r, dataMeasures, c.history.data)
	e.messageStats(r, messageMeasures, c.history.messages)
}

func listVHosts(c *call) error { return c.vhostView().list(c, c.actor.VHosts(), nil) }

func getVHost(c *call) error {
	v, err := c.actor.VHost(c.vhost())
	return c.vhostView().one(c, v, err)
}

func putVHost(c *call) error {
	var settings admin.VHostSettings
	if err := c.decode(&settings); err != nil {
		return err
	}
	return c.replyToPut(c.actor.PutVHost(c.vhost(), settings, c.condition()))
}

func deleteVHost(c *call) error {
	err := c.actor.DeleteVHost(c.vhost())
	if errors.Is(err, broker.ErrProtected) {
		reason := fmt.Sprintf("Refusing to delete virtual host '%s' because it is protected from deletion", c.vhost())
		return &failure{http.StatusPreconditionFailed, "precondition_failed", reason}
	}
	return c.done(err)
}

func protectVHost(protected bool) func(*call) error {
	return func(c *call) error { return c.done(c.actor.ProtectVHost(c.vhost(), protected)) }
}

func listVHostLimits(c *call) error {
	limits, err := c.actor.VHostLimits(c.vhost())
	return view[admin.VHostLimits]{
		name: func(l *admin.VHostLimits) string { return l.VHost },
		write: func(e *encoder, l *admin.VHostLimits) {
			e.text("vhost", l.VHost)
			e.marshal("value", l.Limits)
		},
	}.list(c, limits, err)
}

func setVHostLimit(c *call) error {
	value, err := c.limit()
	if err != nil {
		return err
	}
	return c.done(c.actor.SetVHostLimit(c.vhost(), c.name(), value))
}
