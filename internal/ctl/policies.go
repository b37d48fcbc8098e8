package ctl

import (
	"encoding/json"
	"regexp"
	"slices"
)

const (
	policyArgs  = "<name> <pattern> <definition>"
	policyFlags = "priority apply-to"
)

var errNoParameter = fail(exitUnavailable, "Parameter does not exist")

// policyKind holds what differs between policies and operator policies.
type policyKind struct{ collection, setting, clearing, listing string }

var (
	policies         = policyKind{"policies", "policy", "policy", "policies"}
	operatorPolicies = policyKind{"operator-policies", "operator policy override", "operator policy", "operator policy overrides"}
)

var policyVerbs = []verb{
	{name: "set_policy", args: policyArgs, summary: "Set a policy, as JSON, for the names that match a pattern", flags: policyFlags, run: policies.set},
	{name: "clear_policy", args: "<name>", summary: "Delete a policy", run: policies.clear},
	{name: "list_policies", summary: "List policies", run: policies.list},
	{name: "set_operator_policy", args: policyArgs, summary: "Set a policy that caps what users' policies and arguments ask for", flags: policyFlags, run: operatorPolicies.set},
	{name: "clear_operator_policy", args: "<name>", summary: "Delete an operator policy", run: operatorPolicies.clear},
	{name: "list_operator_policies", summary: "List operator policies", run: operatorPolicies.list},

	{name: "set_parameter", args: "<component> <name> <value>", summary: "Set a runtime parameter, as JSON", run: func(c *call) error {
		c.announce(`Setting runtime parameter "%s" for component "%s" to "%s" in vhost "%s" ...`, c.args[1], c.args[0], withoutLogins(c.args[2]), c.vhost)
		return c.putParameter(c.args[0], c.args[1], c.args[2])
	}},
	{name: "clear_parameter", args: "<component> <name>", summary: "Delete a runtime parameter", run: func(c *call) error {
		c.announce(`Clearing runtime parameter "%s" for component "%s" on vhost "%s" ...`, c.args[1], c.args[0], c.vhost)
		return ifMissing(c.remove("parameters", c.args[0], c.vhost, c.args[1]), errNoParameter)
	}},
	{name: "list_parameters", summary: "List runtime parameters", run: listParameters},
	{name: "set_global_parameter", args: "<name> <value>", summary: "Set a parameter of the whole node, as JSON", run: func(c *call) error {
		c.announce(`Setting global runtime parameter "%s" to "%s" ...`, c.args[0], withoutLogins(c.args[1]))
		value, err := parseJSON(c.args[1])
		if err != nil {
			return err
		}
		return c.put(object{"name": c.args[0], "value": value}, "global-parameters", c.args[0])
	}},
	{name: "clear_global_parameter", args: "<name>", summary: "Delete a global parameter", run: func(c *call) error {
		c.announce(`Clearing global runtime parameter "%s" ...`, c.args[0])
		return ifMissing(c.remove("global-parameters", c.args[0]), errNoParameter)
	}},
	{name: "list_global_parameters", summary: "List global parameters", run: func(c *call) error {
		c.announce("Listing global runtime parameters ...")
		return c.printAll("name value", "global-parameters")
	}},
}

func parseJSON(text string) (value json.RawMessage, err error) {
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return nil, fail(exitUnavailable, "Could not parse JSON document: %v", err)
	}
	return value, nil
}

// withoutLogins hides the passwords in the URLs of a parameter.
func withoutLogins(text string) string {
	text = regexp.MustCompile(`([?&]password=)[^&"]*`).ReplaceAllString(text, "${1}xxxxx")
	return regexp.MustCompile(`(://[^:/@"]*:)[^"]*@`).ReplaceAllString(text, "${1}xxxxx@")
}

func (k policyKind) set(c *call) error {
	priority := c.number("priority")
	c.announce(`Setting %s "%s" for pattern "%s" to "%s" with priority "%d" for vhost "%s" ...`, k.setting, c.args[0], c.args[1], c.args[2], priority, c.vhost)
	definition, err := parseJSON(c.args[2])
	if err != nil {
		return err
	}
	policy := object{"pattern": c.args[1], "definition": definition, "priority": priority, "apply-to": c.text("apply-to")}
	return ifMissing(c.put(policy, k.collection, c.vhost, c.args[0]), noVHost(exitData, c.vhost))
}

func (k policyKind) clear(c *call) error {
	c.announce(`Clearing %s "%s" on vhost "%s" ...`, k.clearing, c.args[0], c.vhost)
	return ifMissing(c.remove(k.collection, c.vhost, c.args[0]), errNoParameter)
}

func (k policyKind) list(c *call) error {
	c.announce(`Listing %s for vhost "%s" ...`, k.listing, c.vhost)
	return ifMissing(c.printAll("vhost name pattern apply-to definition priority", k.collection, c.vhost), noVHost(exitData, c.vhost))
}

func (c *call) putParameter(component, name, text string) error {
	value, err := parseJSON(text)
	if err != nil {
		return err
	}
	return ifMissing(c.put(object{"value": value}, "parameters", component, c.vhost, name), noVHost(exitData, c.vhost))
}

func listParameters(c *call) error {
	c.announce(`Listing runtime parameters for vhost "%s" ...`, c.vhost)
	if err := c.needVHost(exitData); err != nil {
		return err
	}
	rows, err := c.list("parameters")
	if err == nil {
		c.printTable(columns("component name value"), slices.DeleteFunc(rows, func(row object) bool { return row["vhost"] != c.vhost }))
	}
	return err
}
