package policy

import (
	"maps"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
)

// Applied says which policies apply to a queue or an exchange. The methods take nil for none.
type Applied struct {
	Policy, OperatorPolicy string
	// Definition is the two merged, or nil. It is shared, and must not be changed.
	Definition map[string]any
}

// OrZero returns a copy.
func (a *Applied) OrZero() Applied {
	if a == nil {
		return Applied{}
	}
	return *a
}

// Text returns the value of a key, or "" if that is no text.
func (a *Applied) Text(key string) string {
	text, _ := a.OrZero().Definition[key].(string)
	return text
}

// Int returns the value of a key, or zero if that is no whole number.
func (a *Applied) Int(key string) int64 {
	n, _ := jsonInt(a.OrZero().Definition[key])
	return n
}

// Rules returns those of a queue with some arguments, which ParseRules has passed, under the policies.
func (a *Applied) Rules(name amqperr.Resource, kind QueueType, arguments frame.Table) *Rules {
	if a != nil {
		arguments = a.overlay(arguments, kind)
	}
	r, err := ParseRules(name, arguments)
	if err != nil { // both the arguments and the policies have been checked
		panic(err)
	}
	return r
}

// mergePolicies takes the stricter of two limits, and otherwise the operator's value. Either policy may be nil.
func mergePolicies(user, operator *parsed) *Applied {
	a := &Applied{Definition: map[string]any{}}
	if user != nil {
		a.Policy = user.Name
		maps.Copy(a.Definition, user.Definition)
	}
	if operator != nil {
		a.OperatorPolicy = operator.Name
		for key, value := range operator.Definition {
			theirs, bothLimits := jsonInt(a.Definition[key])
			if ours, _ := jsonInt(value); !bothLimits || key == "queue-version" || stricter(ours, theirs) == ours {
				a.Definition[key] = value
			}
		}
	}
	return a
}

// stricter takes a negative limit for none.
func stricter(a, b int64) int64 {
	if a < 0 || b < 0 {
		return max(a, b)
	}
	return min(a, b)
}

// overlay returns a queue's arguments as its policies change them. Of two limits
// the stricter holds. Otherwise an argument wins, except for a quorum queue's overflow.
func (a *Applied) overlay(arguments frame.Table, kind QueueType) frame.Table {
	for key, value := range a.Definition {
		if !policyKeys[key].effective {
			continue
		}
		name := "x-" + key
		declared, present := arguments.Get(name)
		if text, ok := value.(string); ok {
			if !present || kind == Quorum && key == "overflow" {
				arguments = arguments.With(name, frame.String(text))
			}
			continue
		}
		n, _ := jsonInt(value)
		switch key {
		case "consumer-timeout":
			n = min(max(n, 1), message.MaxTTL)
		case "message-ttl", "expires":
			n = min(n, message.MaxTTL)
		}
		if limit, ok := declared.Int(); ok {
			n = stricter(n, limit)
		}
		arguments = arguments.With(name, frame.Long(n))
	}
	if _, ok := arguments.Get("x-dead-letter-exchange"); !ok {
		arguments = arguments.Without("x-dead-letter-routing-key")
	}
	return arguments
}
