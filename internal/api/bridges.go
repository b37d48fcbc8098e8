package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/bridge"
	"github.com/leveretmq/leveret/internal/catalog"
)

func bridgeRoutes() []route {
	return []route{
		newRoute("GET /api/shovels", listShovels),
		newRoute("GET /api/shovels/{vhost}", listShovels),
		newRoute("GET /api/shovels/vhost/{vhost}/{name}", getShovel),
		newRoute("DELETE /api/shovels/vhost/{vhost}/{name}", deleteShovel),
		newRoute("DELETE /api/shovels/vhost/{vhost}/{name}/restart", restartLink(true)),
		newRoute("GET /api/federation-links", listFederationLinks(false)),
		newRoute("GET /api/federation-links/{vhost}", listFederationLinks(false)),
		newRoute("GET /api/federation-links/state/down", listFederationLinks(true)),
		newRoute("GET /api/federation-links/{vhost}/state/down", listFederationLinks(true)),
		newRoute("DELETE /api/federation-links/vhost/{vhost}/{name}/{node}/restart", restartLink(false)),
		newRoute("POST /api/queues/{vhost}/{queue}/pull", pullMessages),
		newRoute("GET /api/defaults", listDefaults),
	}
}

func getShovel(c *call) error {
	p, err := c.actor.Shovel(c.vhost(), c.name())
	return parameterView.one(c, p, err)
}

func deleteShovel(c *call) error {
	err := c.actor.DeleteShovel(c.vhost(), c.name())
	if errors.Is(err, admin.ErrProtectedShovel) {
		return &failure{http.StatusMethodNotAllowed, "Protected", err.Error()}
	}
	return c.done(err)
}

func restartLink(shovel bool) func(*call) error {
	return onAnyNode(func(c *call) error { return c.done(c.actor.RestartLink(c.vhost(), c.name(), shovel)) })
}

func linkView(c *call, write func(*encoder, *bridge.Status)) view[bridge.Status] {
	return view[bridge.Status]{
		name: func(s *bridge.Status) string { return s.Name },
		write: func(e *encoder, s *bridge.Status) {
			e.text("node", c.node())
			e.text("vhost", s.VHost)
			write(e, s)
			e.text("timestamp", s.Since.Format(time.DateTime))
			e.int64("forwarded", s.Forwarded)
			e.int64("pending", s.Pending)
		},
	}
}

func listShovels(c *call) error {
	links, err := c.actor.Links(c.vhost(), true)
	return linkView(c, writeShovel).listAll(c, "name", links, err)
}

func writeShovel(e *encoder, s *bridge.Status) {
	e.text("name", s.Name)
	e.text("type", "dynamic")
	if s.State == bridge.Down {
		e.text("state", "terminated")
	} else {
		e.text("state", string(s.State))
	}
	e.textIfSet("reason", s.Error)
	if s.State == bridge.Running || s.State == bridge.Blocked {
		e.text("blocked_status", string(s.State))
	}
	for i, p := range []bridge.Place{s.Source, s.Target} {
		side := [...]string{"src_", "dest_"}[i]
		e.text(side+"uri", p.URI)
		e.text(side+"protocol", p.Protocol)
		e.textIfSet(side+"queue", p.Queue)
		e.textIfSet(side+"exchange", p.Exchange)
		e.textIfSet(side+"exchange_key", p.Key)
	}
	if s.Remaining < 0 {
		e.text("remaining", "unlimited")
		e.text("remaining_unacked", "unlimited")
	} else {
		e.int64("remaining", s.Remaining)
		e.int64("remaining_unacked", max(s.Remaining-s.Pending, 0))
	}
}

func listFederationLinks(onlyDown bool) func(*call) error {
	return func(c *call) error {
		links, err := c.actor.Links(c.vhost(), false)
		links = slices.DeleteFunc(links, func(s bridge.Status) bool { return onlyDown && s.Error == "" })
		return linkView(c, writeFederationLink).listAll(c, "id", links, err)
	}
}

func writeFederationLink(e *encoder, s *bridge.Status) {
	e.text("id", s.ID)
	e.text("type", string(s.Kind))
	e.text(string(s.Kind), s.Name)
	e.text("upstream", s.Upstream)
	e.text("upstream_"+string(s.Kind), cmp.Or(s.Source.Exchange, s.Source.Queue))
	e.textIfSet("consumer_tag", s.ConsumerTag)
	e.text("uri", s.Source.URI)
	switch { // RabbitMQ's links have no state for being blocked
	case s.Error != "":
		e.text("status", "error")
	case s.State == bridge.Starting:
		e.text("status", "starting")
	default:
		e.text("status", "running")
	}
	e.textIfSet("error", s.Error)
}

// pullMessages answers with a line of JSON for each report. The pull ends when the caller hangs up.
func pullMessages(c *call) error {
	body := struct {
		URI           string `json:"uri"`
		AutoDelete    bool   `json:"auto_delete"`
		DeliveryLimit int64  `json:"delivery_limit"`
	}{DeliveryLimit: -1}
	if err := c.decode(&body); err != nil {
		return err
	}
	write := func(p bridge.Pulled, done bool) {
		line := map[string]any{
			"moved": p.Moved, "left": p.Left, "consumers": p.Consumers, "returned": p.Returned, "republished": p.Republished,
			"blocked": p.Blocked, "behind": p.Behind, "done": done,
		}
		if p.Err != nil {
			line["error"] = p.Err.Error()
		}
		c.w.Header().Set("Content-Type", "application/x-ndjson")
		// Either fails only if the caller has gone, which ends the request's context.
		_ = json.NewEncoder(c.w).Encode(line)
		_ = http.NewResponseController(c.w).Flush()
	}
	origin := bridge.Origin{AutoDelete: body.AutoDelete, DeliveryLimit: body.DeliveryLimit}
	result, err := c.actor.Pull(c.r.Context(), c.vhost(), c.queue(), body.URI, origin, func(p bridge.Pulled) { write(p, false) })
	if err == nil {
		write(result, true)
	}
	return err
}

// listDefaults tells migrate what it may remove.
func listDefaults(c *call) error {
	defaults, err := c.actor.Defaults()
	if err != nil {
		return err
	}
	users, vhosts, permissions := []string{}, []string{}, []map[string]string{}
	for _, def := range defaults {
		switch def := def.(type) {
		case catalog.User:
			users = append(users, def.Name)
		case catalog.VHost:
			vhosts = append(vhosts, def.Name)
		case catalog.Permission:
			permissions = append(permissions, map[string]string{"user": def.User, "vhost": def.VHost})
		}
	}
	return c.reply(func(e *encoder) {
		e.marshal("users", users)
		e.marshal("vhosts", vhosts)
		e.marshal("permissions", permissions)
	})
}
