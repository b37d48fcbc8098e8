package ctl

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// shapes are for the info items that rabbitmqctl prints as Erlang terms, which scripts have learnt to parse.
var shapes = map[string]func(any) any{
	"arguments": tableShape, "client_properties": tableShape,
	"effective_policy_definition": definitionShape,
	"tags":                        listShape, "members": listShape, "online": listShape,
	"host": addressShape, "peer_host": addressShape,
	"protocol":      protocolShape,
	"cluster_state": stateShape,
	"definition":    textShape, "value": textShape, "limits": textShape,
}

// term has one form in a table and another in JSON.
type term struct {
	text string
	json any
}

func (t term) String() string { return t.text }

func (t term) MarshalJSON() ([]byte, error) { return []byte(toJSON(t.json)), nil }

func sortedKeys(fields object) []string { return slices.Sorted(maps.Keys(fields)) }

func textShape(value any) any { return toJSON(value) }

func listShape(value any) any {
	items, _ := value.([]any)
	return term{"[" + strings.Join(cells(items, cellText), ", ") + "]", append([]any{}, items...)}
}

func tableShape(value any) any {
	fields, _ := value.(object)
	_, typed := typedField(fields)
	return term{erlang(fields), typed}
}

func erlang(value any) string {
	switch v := value.(type) {
	case object:
		pairs := cells(sortedKeys(v), func(key string) string { return "{" + erlang(key) + "," + erlang(v[key]) + "}" })
		return "[" + strings.Join(pairs, ",") + "]"
	case []any:
		return "[" + strings.Join(cells(v, erlang), ",") + "]"
	case string:
		return strconv.Quote(v)
	case nil:
		return "undefined"
	}
	return cellText(value)
}

// typedField guesses an AMQP field's type, which the API does not tell.
func typedField(value any) (kind string, typed any) {
	switch v := value.(type) {
	case object:
		fields := []any{}
		for _, key := range sortedKeys(v) {
			kind, typed := typedField(v[key])
			fields = append(fields, []any{key, kind, typed})
		}
		return "table", fields
	case []any:
		return "array", v
	case string:
		return "longstr", v
	case bool:
		return "bool", v
	case json.Number:
		if _, err := strconv.ParseInt(v.String(), 10, 32); err == nil {
			return "signedint", v
		} else if _, err := v.Int64(); err == nil {
			return "long", v
		}
		return "double", v
	}
	return "void", "undefined"
}

func definitionShape(value any) any {
	fields, _ := value.(object)
	pairs := []any{}
	texts := cells(sortedKeys(fields), func(key string) string {
		pairs = append(pairs, []any{key, fields[key]})
		text := erlang(fields[key])
		if _, isText := fields[key].(string); isText {
			text = "<<" + text + ">>"
		}
		return "{<<" + erlang(key) + ">>, " + text + "}"
	})
	return term{"[" + strings.Join(texts, ", ") + "]", pairs}
}

func stateShape(value any) any {
	states, _ := value.(object)
	texts := cells(sortedKeys(states), func(node string) string { return "{" + node + ", " + cellText(states[node]) + "}" })
	return term{"[" + strings.Join(texts, ", ") + "]", states}
}

func addressShape(value any) any {
	text, _ := value.(string)
	address, err := netip.ParseAddr(text)
	if err != nil || !address.Is4() {
		return text
	}
	return term{text, address.As4()}
}

func protocolShape(value any) any {
	if value == "AMQP 0-9-1" {
		return term{"{0,9,1}", []int{0, 9, 1}}
	}
	return value
}
