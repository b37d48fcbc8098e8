package api

import (
	"cmp"
	"encoding/json"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
)

var parameterView = view[catalog.Parameter]{
	name: func(p *catalog.Parameter) string { return p.Name },
	write: func(e *encoder, p *catalog.Parameter) {
		e.textIfSet("vhost", p.VHost)
		e.textIfSet("component", p.Component)
		e.text("name", p.Name)
		e.marshal("value", json.RawMessage(p.Value))
	},
}

// parameterKey is a global parameter's if the path has no vhost.
func (c *call) parameterKey() catalog.Parameter {
	return catalog.Parameter{VHost: c.vhost(), Component: c.r.PathValue("component"), Name: c.name()}
}

func listParameters(c *call) error {
	parameters, err := c.actor.Parameters(c.r.PathValue("component"), c.vhost())
	return parameterView.list(c, parameters, err)
}

func listGlobalParameters(c *call) error {
	parameters, err := c.actor.GlobalParameters()
	return parameterView.list(c, parameters, err)
}

func getParameter(c *call) error {
	p, err := c.actor.Parameter(c.parameterKey())
	return parameterView.one(c, p, err)
}

func putParameter(c *call) error {
	var body struct {
		Value *json.RawMessage `json:"value"`
	}
	err := c.decode(&body)
	if err := cmp.Or(err, present("value", body.Value)); err != nil {
		return err
	}
	p := c.parameterKey()
	p.Value = *body.Value
	return c.replyToPut(c.actor.PutParameter(p))
}

func deleteParameter(c *call) error { return c.done(c.actor.DeleteParameter(c.parameterKey())) }

// policies serves one of the two kinds of policy.
type policies struct{ operator bool }

var userPolicies, operatorPolicies = policies{false}, policies{true}

var policyView = view[policy.Policy]{
	name: func(p *policy.Policy) string { return p.Name },
	write: func(e *encoder, p *policy.Policy) {
		e.text("vhost", p.VHost)
		e.text("name", p.Name)
		e.text("pattern", p.Pattern)
		e.text("apply-to", p.ApplyTo)
		e.marshal("definition", p.Definition)
		e.int64("priority", p.Priority)
	},
}

func (kind policies) list(c *call) error {
	all, err := c.actor.Policies(c.vhost(), kind.operator)
	return policyView.list(c, all, err)
}

func (kind policies) get(c *call) error {
	p, err := c.actor.Policy(c.vhost(), c.name(), kind.operator)
	return policyView.one(c, p, err)
}

func (kind policies) put(c *call) error {
	var settings admin.PolicySettings
	if err := c.decode(&settings); err != nil {
		return err
	}
	p, err := settings.Parameter(c.vhost(), c.name(), kind.operator)
	if err != nil {
		return err
	}
	return c.replyToPut(c.actor.PutParameter(p))
}

func (kind policies) delete(c *call) error {
	return c.done(c.actor.DeleteParameter(catalog.Parameter{VHost: c.vhost(), Component: admin.PolicyComponent(kind.operator), Name: c.name()}))
}
