package ctl

import (
	"fmt"
	"slices"
	"strings"
)

// definitionSet is an export of definitions.
type definitionSet object

func (d definitionSet) list(name string) (entries []object) {
	items, _ := d[name].([]any)
	for _, item := range items {
		if entry, ok := item.(object); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (d definitionSet) drop(name string, unwanted func(object) bool) {
	if items, ok := d[name].([]any); ok {
		d[name] = slices.DeleteFunc(items, func(item any) bool {
			entry, _ := item.(object)
			return unwanted(entry)
		})
	}
}

var builtInExchanges = []string{"amq.direct", "amq.fanout", "amq.topic", "amq.headers", "amq.match", "amq.rabbitmq.trace", "amq.rabbitmq.log"}

// prune takes out streams, and bindings that would lack an end. It describes each.
func (d definitionSet) prune() (left []string) {
	d.drop("queues", func(q object) bool {
		arguments, _ := q["arguments"].(object)
		isStream := arguments["x-queue-type"] == "stream"
		if isStream {
			left = append(left, fmt.Sprintf("the stream '%v' in vhost '%v'", q["name"], q["vhost"]))
		}
		return isStream
	})
	defined := map[[3]string]bool{}
	for _, kind := range []string{"queue", "exchange"} {
		for _, entry := range d.list(kind + "s") {
			defined[[3]string{kind, cellText(entry["vhost"]), cellText(entry["name"])}] = true
		}
	}
	d.drop("bindings", func(b object) bool {
		exists := func(kind, name string) bool {
			return defined[[3]string{kind, cellText(b["vhost"]), name}] || kind == "exchange" && slices.Contains(builtInExchanges, name)
		}
		whole := exists("exchange", cellText(b["source"])) && exists(cellText(b["destination_type"]), cellText(b["destination"]))
		if !whole {
			left = append(left, fmt.Sprintf("the binding of '%v' to '%v' in vhost '%v', one of which is not copied", b["destination"], b["source"], b["vhost"]))
		}
		return !whole
	})
	return left
}

func (d definitionSet) hasBridges() bool {
	return slices.ContainsFunc(d.list("parameters"), func(p object) bool { return p["component"] == "shovel" || p["component"] == "federation-upstream" })
}

func (d definitionSet) summary() string {
	var counts []string
	for _, name := range []string{"users", "vhosts", "permissions", "policies", "parameters", "exchanges", "queues", "bindings"} {
		counts = append(counts, fmt.Sprintf("%s: %d", name, len(d.list(name))))
	}
	return "the definitions (" + strings.Join(counts, ", ") + ")"
}
