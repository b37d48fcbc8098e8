package api

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/admin"
)

// replyHealth answers a health check, which has failed if there is a problem.
func (c *call) replyHealth(problem string, more func(*encoder)) error {
	code, status := http.StatusOK, "ok"
	if problem != "" {
		code, status = http.StatusServiceUnavailable, "failed"
	}
	return c.replyWith(code, func(e *encoder) {
		e.text("status", status)
		e.textIfSet("reason", problem)
		if more != nil {
			more(e)
		}
	})
}

// checkRunning passes by answering: the API is served only while the catalog and every vhost are open.
func checkRunning(c *call) error { return c.replyHealth("", nil) }

func checkAliveness(c *call) error {
	err := c.actor.CheckAliveness(c.vhost())
	if err == nil {
		return c.replyHealth("", nil)
	}
	if f := classify(err); f.status != http.StatusNotFound && f.status != http.StatusUnauthorized {
		return c.replyHealth(f.reason, nil)
	}
	return err
}

type alarm struct{ node, resource string }

func (c *call) alarms(onlyLocal bool) (alarms []alarm) {
	for _, resource := range c.actor.Alarms() {
		alarms = append(alarms, alarm{c.node(), resource})
	}
	for _, m := range c.actor.Members() {
		for _, resource := range m.Alarms {
			if !m.Self && !onlyLocal {
				alarms = append(alarms, alarm{m.Name, resource})
			}
		}
	}
	return alarms
}

func checkAlarms(onlyLocal bool) func(*call) error {
	return func(c *call) error {
		alarms := c.alarms(onlyLocal)
		if len(alarms) == 0 {
			return c.replyHealth("", nil)
		}
		return c.replyHealth("There are alarms in effect in the cluster", func(e *encoder) {
			e.objects("alarms", len(alarms), func(i int) {
				e.text("node", alarms[i].node)
				e.text("resource", alarms[i].resource)
			})
		})
	}
}

var daysIn = map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}

func checkCertificates(c *call) error {
	within, err := strconv.ParseUint(c.r.PathValue("within"), 10, 16)
	days, known := daysIn[c.r.PathValue("unit")]
	if err != nil {
		return admin.Invalidf("the period must be a whole number from 0 to 65535")
	}
	if !known {
		return admin.Invalidf("Time unit not recognised. Supported units: days, weeks, months, years.")
	}
	horizon := time.Now().AddDate(0, 0, int(within)*days)
	expiring := slices.DeleteFunc(slices.Clone(c.actor.Listeners()), func(l admin.Listener) bool {
		return l.CertificateExpires.IsZero() || l.CertificateExpires.After(horizon)
	})
	if len(expiring) == 0 {
		return c.replyHealth("", nil)
	}
	return c.replyHealth("Certificates expiring", func(e *encoder) {
		e.objects("expired", len(expiring), func(i int) {
			e.text("node", c.node())
			e.text("protocol", expiring[i].Protocol)
			e.text("interface", expiring[i].IP)
			e.int("port", expiring[i].Port)
			e.texts("certfile_expires_on", []string{expiring[i].CertificateExpires.UTC().Format(time.DateTime)})
		})
	})
}

func checkPort(c *call) error {
	port, err := strconv.ParseUint(c.r.PathValue("port"), 10, 16)
	if err != nil {
		return admin.Invalidf("Invalid port")
	}
	ports := []int{}
	for _, l := range c.actor.Listeners() {
		ports = append(ports, l.Port)
	}
	if slices.Contains(ports, int(port)) {
		return c.replyHealth("", func(e *encoder) { e.int("port", int(port)) })
	}
	return c.replyHealth("No active listener", func(e *encoder) {
		e.int("missing", int(port))
		e.marshal("ports", ports)
	})
}

// protocolAliases are the other names that RabbitMQ takes for a listener's protocol.
var protocolAliases = map[string]string{
	"amqp091": "amqp", "amqp0.9.1": "amqp", "amqp0-9-1": "amqp", "amqp0_9_1": "amqp", "amqps": "amqp/ssl",
	"stomp1.0": "stomp", "stomp1.1": "stomp", "stomp1.2": "stomp", "stomps": "stomp/ssl",
	"management": "http", "management_ui": "http", "http_api": "http", "ui": "http", "prometheus": "http/prometheus",
	"web-stomp": "http/web-stomp", "webstomp": "http/web-stomp",
}

func checkProtocols(c *call) error {
	var served, missing []string
	for _, l := range c.actor.Listeners() {
		served = append(served, l.Protocol)
	}
	slices.Sort(served)
	served = slices.Compact(served)
	for name := range strings.SplitSeq(strings.ToLower(c.r.PathValue("protocols")), ",") {
		if !slices.Contains(served, cmp.Or(protocolAliases[name], name)) {
			missing = append(missing, name)
		}
	}
	if missing == nil {
		return c.replyHealth("", func(e *encoder) { e.texts("protocols", served) })
	}
	return c.replyHealth("No active listener", func(e *encoder) {
		e.texts("protocols", served)
		e.texts("missing", missing)
	})
}
