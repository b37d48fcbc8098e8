package policy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
)

// The components of the parameters that the broker acts on.
const (
	ComponentPolicy         = "policy"
	ComponentOperatorPolicy = "operator_policy"
	ComponentVHostLimits    = "vhost-limits"
	// VHostLimitsName is the name of a vhost's one parameter of ComponentVHostLimits.
	VHostLimitsName = "limits"
)

// The names of the limits of a vhost. A negative value is no limit.
const (
	limitConnections = "max-connections"
	limitQueues      = "max-queues"
)

// storedComponents mean nothing to the core, which only keeps them.
var storedComponents = []string{"federation", "federation-upstream", "federation-upstream-set", "shovel"}

// CheckParameter refuses a parameter that the broker could not act on.
func CheckParameter(p catalog.Parameter) error {
	var problems []string
	value, err := decodeJSON(p.Value)
	switch {
	case err != nil:
		problems = []string{"the value is not JSON"}
	case p.VHost == "" && p.Component == "", slices.Contains(storedComponents, p.Component):
	case p.Component == ComponentPolicy, p.Component == ComponentOperatorPolicy:
		_, problems = parsePolicy(p)
	case p.Component == ComponentVHostLimits:
		_, problems = parseLimits(p.Name, value, limitConnections, limitQueues)
	default:
		problems = []string{fmt.Sprintf("component %s not found", p.Component)}
	}
	if len(problems) > 0 {
		return amqperr.Preconditionf("Validation failed\n\n%s\n", strings.Join(problems, "\n"))
	}
	return nil
}

// decodeJSON keeps numbers as json.Number, for a float would round large limits.
func decodeJSON(text []byte) (value any, err error) {
	if !json.Valid(text) {
		return nil, amqperr.Preconditionf("malformed JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

func jsonInt(value any) (int64, bool) {
	number, _ := value.(json.Number)
	n, err := number.Int64()
	return n, err == nil
}

func parseLimits(name string, value any, known ...string) (limits map[string]int64, problems []string) {
	fields, ok := value.(map[string]any)
	if !ok {
		return nil, []string{fmt.Sprintf("%s not a list %s", name, erlangTerm(value))}
	}
	if rest := without(fields, known...); len(rest) > 0 {
		problems = append(problems, fmt.Sprintf("Unrecognised terms %s in %s", erlangPairs(rest), name))
	}
	limits = map[string]int64{}
	for _, key := range known {
		if field, present := fields[key]; present {
			limits[key], ok = jsonInt(field)
			if !ok {
				problems = append(problems, fmt.Sprintf("%s should be a number, actually was %s", key, erlangTerm(field)))
			}
		}
	}
	return limits, problems
}

func without(fields map[string]any, keys ...string) map[string]any {
	rest := maps.Clone(fields)
	for _, key := range keys {
		delete(rest, key)
	}
	return rest
}

func limitOf(limits map[string]int64, key string) int64 {
	if n, ok := limits[key]; ok && n >= 0 {
		return n
	}
	return Unlimited
}

// CheckLimitNames refuses the limits of a user that have none of the known names.
func CheckLimitNames(limits map[string]int64, known ...string) error {
	for key, n := range limits {
		if !slices.Contains(known, key) {
			return amqperr.Preconditionf("Unrecognised terms %s in user-limits", erlangPairs(map[string]any{key: n}))
		}
	}
	return nil
}
