package model

import (
	"slices"
	"strings"
)

// A binding leads from an exchange to a queue or to another exchange.
type binding struct{ source, key, destination string }

// isQueue tells the two kinds of name apart: queues are q0, q1 and so on.
func isQueue(name string) bool { return strings.HasPrefix(name, "q") }

func (b *broker) exists(name string) bool {
	_, isExchange := b.exchanges[name]
	return isExchange || b.queue(name) != nil
}

func (b *broker) dropBindingsOf(name string) {
	b.bindings = slices.DeleteFunc(b.bindings, func(bd binding) bool { return bd.source == name || bd.destination == name })
}

// route returns the queues that a message reaches, each once.
func (b *broker) route(m message) (queues []*queue) {
	reached := m.keys
	if m.exchange != "" {
		reached = []string{m.exchange}
		for i := 0; i < len(reached); i++ {
			for _, name := range b.destinations(reached[i], m.keys) {
				if !slices.Contains(reached, name) {
					reached = append(reached, name)
				}
			}
		}
	}
	for _, q := range b.queues {
		if slices.Contains(reached, q.name) {
			queues = append(queues, q)
		}
	}
	if b.schedule.backwards() {
		slices.Reverse(queues)
	}
	return queues
}

// destinations takes one hop from name, which leads nowhere unless it is an exchange.
func (b *broker) destinations(name string, keys []string) (names []string) {
	exchange := b.exchanges[name]
	for _, bd := range b.bindings {
		if bd.source == name && slices.ContainsFunc(keys, func(key string) bool { return matches(exchange.kind, bd.key, key) }) {
			names = append(names, bd.destination)
		}
	}
	if len(names) == 0 && exchange.alternate != "" {
		return []string{exchange.alternate}
	}
	return names
}

func matches(kind, pattern, key string) bool {
	switch kind {
	case "fanout":
		return true
	case "topic":
		return matchesWords(strings.Split(pattern, "."), strings.Split(key, "."))
	}
	return pattern == key
}

func matchesWords(pattern, words []string) bool {
	switch {
	case len(pattern) == 0:
		return len(words) == 0
	case pattern[0] == "#":
		return matchesWords(pattern[1:], words) || len(words) > 0 && matchesWords(pattern, words[1:])
	}
	return len(words) > 0 && (pattern[0] == "*" || pattern[0] == words[0]) && matchesWords(pattern[1:], words[1:])
}
