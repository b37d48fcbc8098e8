package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/pattern"
)

// Policy gives arguments to the queues or exchanges whose names match a pattern. Its JSON is the value of its parameter.
type Policy struct {
	VHost    string `json:"-"`
	Name     string `json:"-"`
	Operator bool   `json:"-"`

	Pattern    string         `json:"pattern"`
	ApplyTo    string         `json:"apply-to"`
	Definition map[string]any `json:"definition"` // the broker gives numbers as json.Number
	Priority   int64          `json:"priority"`
}

// Parameter returns the policy as the catalog keeps it.
func (p Policy) Parameter() catalog.Parameter {
	p.ApplyTo = cmp.Or(p.ApplyTo, "all")
	value, _ := json.Marshal(p) // Define refuses the empty value that a failure leaves
	component := ComponentPolicy
	if p.Operator {
		component = ComponentOperatorPolicy
	}
	return catalog.Parameter{VHost: p.VHost, Component: component, Name: p.Name, Value: value}
}

type parsed struct {
	Policy
	pattern *pattern.Pattern
}

// policyKey is a key of a policy's definition.
type policyKey struct {
	what  string // its name in a refusal
	valid func(any) bool
	// on are the queue types that take it. As in RabbitMQ, a policy with a key that a queue does not take passes that queue over.
	on typeSet
	// operator says that an operator policy may have it, and effective that it stands for the argument x-KEY.
	operator, effective bool
}

func isText(value any) bool {
	text, ok := value.(string)
	return ok && len(text) <= math.MaxUint8
}

func isAnything(any) bool { return true }

func isWithin(least, most int64) func(any) bool {
	return func(value any) bool {
		n, ok := jsonInt(value)
		return ok && least <= n && n <= most
	}
}

func isOneOf(choices ...string) func(any) bool {
	return func(value any) bool {
		text, _ := value.(string)
		return slices.Contains(choices, text)
	}
}

var isCount = isWithin(0, Unlimited)

var policyKeys = map[string]policyKey{
	"alternate-exchange":      {what: "alternate exchange name", valid: isText, on: onBoth},
	"consumer-timeout":        {what: "consumer timeout", valid: isCount, on: onBoth, effective: true},
	"dead-letter-exchange":    {what: "dead letter exchange name", valid: isText, on: onBoth, effective: true},
	"dead-letter-routing-key": {what: "dead letter routing key", valid: isText, on: onBoth, effective: true},
	"dead-letter-strategy":    {what: "dead letter strategy", valid: isOneOf("at-most-once", "at-least-once"), on: onQuorum, effective: true},
	"delivery-limit":          {what: "delivery limit", valid: isWithin(math.MinInt64, Unlimited), on: onQuorum, operator: true, effective: true},
	"expires":                 {what: "queue expiry", valid: isWithin(1, Unlimited), on: onBoth, operator: true, effective: true},
	"max-length":              {what: "maximum length", valid: isCount, on: onBoth, operator: true, effective: true},
	"max-length-bytes":        {what: "maximum length in bytes", valid: isCount, on: onBoth, operator: true, effective: true},
	"message-ttl":             {what: "message TTL", valid: isCount, on: onBoth, operator: true, effective: true},
	"overflow": {
		what: "overflow value", valid: isOneOf(DropHead, RejectPublish, RejectPublishDLX), on: onBoth, operator: true, effective: true,
	},

	keyUpstream:        {what: "federation upstream name", valid: isText, on: onBoth},
	keyUpstreamSet:     {what: "federation upstream set name", valid: isText, on: onBoth},
	keyUpstreamPattern: {what: "federation upstream pattern", valid: isPattern, on: onBoth},

	// The rest are checked and kept. Only placement reads any: the locators, target-group-size, ha-mode and ha-params.
	"consumer-disconnected-timeout": {what: "consumer disconnected timeout", valid: isCount, on: onBoth},
	"max-in-memory-length":          {what: "maximum memory in bytes", valid: isCount, on: onQuorum, operator: true},
	"max-in-memory-bytes":           {what: "maximum memory in bytes", valid: isCount, on: onQuorum, operator: true},
	"queue-mode":                    {what: "queue-mode value", valid: isOneOf("default", "lazy"), on: onClassic},
	"queue-version":                 {what: "queue-version value", valid: isWithin(1, 2), on: onBoth, operator: true},
	"queue-leader-locator":          {what: "queue leader locator value", valid: isOneOf("client-local", "balanced", "random", "least-leaders"), on: onBoth},
	"queue-master-locator":          {what: "queue master locator value", valid: isText, on: onClassic},
	"target-group-size":             {what: "qq target count", valid: isWithin(1, Unlimited), on: onQuorum, operator: true},
	"ha-mode":                       {valid: isAnything, on: onClassic, operator: true},
	"ha-params":                     {valid: isAnything, on: onClassic, operator: true},
	"ha-sync-mode":                  {valid: isAnything, on: onClassic, operator: true},
	"ha-sync-batch-size":            {valid: isAnything, on: onClassic},
	"ha-promote-on-shutdown":        {valid: isAnything, on: onClassic},
	"ha-promote-on-failure":         {valid: isAnything, on: onClassic},
	"max-age":                       {what: "max age", valid: isText},
	"initial-cluster-size":          {what: "cluster size", valid: isCount},
	"stream-max-segment-size-bytes": {what: "segment size", valid: isCount},
	"stream-filter-size-bytes":      {what: "filter size. Valid range is 16-255", valid: isWithin(16, 255), on: onBoth},
}

// applyToQueues has the queue types of each value of apply-to.
var applyToQueues = map[string]typeSet{
	"all": onBoth, "queues": onBoth, "classic_queues": onClassic, "quorum_queues": onQuorum, "streams": 0, "exchanges": 0,
}

// parsePolicy words its problems as RabbitMQ does. Priority and apply-to may be left out.
func parsePolicy(from catalog.Parameter) (p *parsed, problems []string) {
	p = &parsed{Policy: Policy{VHost: from.VHost, Name: from.Name, Operator: from.Component == ComponentOperatorPolicy, ApplyTo: "all"}}
	problem := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	value, _ := decodeJSON(from.Value)
	fields, ok := value.(map[string]any)
	if !ok {
		return p, []string{fmt.Sprintf("%s not a list %s", p.Name, erlangTerm(value))}
	}
	p.Definition, ok = fields["definition"].(map[string]any)
	if fields["definition"] == nil {
		problem(`Key "definition" not found in %s`, p.Name)
	} else if !ok {
		problem("definition must be a dictionary: %s", erlangTerm(fields["definition"]))
	} else if why := p.checkDefinition(); why != "" {
		problem("%s", why)
	}
	if to := fields["apply-to"]; to != nil {
		p.ApplyTo = fmt.Sprint(to)
	}
	if _, ok := applyToQueues[p.ApplyTo]; !ok {
		problem("apply-to '%s' unrecognised; should be one of: 'queues', 'classic_queues',  'quorum_queues', 'streams', 'exchanges', or 'all'", p.ApplyTo)
	}
	var err error
	p.Pattern, ok = fields["pattern"].(string)
	if fields["pattern"] == nil {
		problem(`Key "pattern" not found in %s`, p.Name)
	} else if !ok {
		problem("pattern should be a binary but was %s", erlangTerm(fields["pattern"]))
	} else {
		p.pattern, err = pattern.Compile(p.Pattern)
		if err != nil {
			problem("pattern should be regular expression but is invalid: %s", err)
		}
	}
	p.Priority, ok = jsonInt(fields["priority"])
	if !ok && fields["priority"] != nil {
		problem("priority should be a number, actually was %s", erlangTerm(fields["priority"]))
	}
	return p, problems
}

// loadPolicy keeps a stored policy that Define would refuse, so that it is listed and can be put right. It matches nothing.
func loadPolicy(from catalog.Parameter, log *slog.Logger) *parsed {
	p, problems := parsePolicy(from)
	if len(problems) > 0 {
		log.Error("a stored policy applies to nothing until it is replaced", "vhost", p.VHost, "policy", p.Name, "error", problems[0])
		p.pattern = nil
	}
	p.pattern.LogTo(log)
	return p
}

func (p *parsed) checkDefinition() (why string) {
	if len(p.Definition) == 0 {
		return "no policy provided"
	}
	unknown := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(p.Definition)) {
		value := p.Definition[name]
		if key, ok := policyKeys[name]; !ok || p.Operator && !key.operator {
			unknown[name] = value
		} else if !key.valid(value) {
			return fmt.Sprintf("%s is not a valid %s", erlangTerm(value), key.what)
		}
	}
	if len(unknown) > 0 {
		return erlangPairs(unknown) + " are not recognised policy settings"
	}
	return cmp.Or(checkOneFederationKey(p.Definition), p.checkAsArguments())
}

// checkAsArguments keeps out a value that its key takes and its queue argument does not, for no queue could have it.
func (p *parsed) checkAsArguments() (why string) {
	arguments := (&Applied{Definition: p.Definition}).overlay(nil, Classic)
	for _, a := range queueArguments {
		if value, ok := arguments.Get(a.key); ok && a.check(value) != "" {
			return fmt.Sprintf("%s is not a valid %s", message.ValueText(value), a.key)
		}
	}
	return ""
}

func (p *parsed) coversQueue(name string, kind QueueType) bool {
	types := applyToQueues[p.ApplyTo]
	for key := range p.Definition {
		types &= policyKeys[key].on
	}
	return types.has(kind) && p.pattern.Matches(name)
}

func (p *parsed) coversExchange(name string) bool {
	return (p.ApplyTo == "all" || p.ApplyTo == "exchanges") && p.pattern.Matches(name)
}
