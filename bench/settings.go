package bench

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/leveretmq/leveret/bench/internal/load"
)

// settings are the flags, or the keys of a scenario, that override parts of a load's Spec.
type settings struct {
	flags     *pflag.FlagSet
	all       []setting
	queueArgs *map[string]string
}

type setting struct {
	flag  string
	apply func(*load.Spec)
	read  func(*load.Spec) any
}

// override defines a setting, given the method of pflag that defines its type.
func override[T any](o *settings, define func(string, T, string) *T, flag string, field func(*load.Spec) *T, usage string) *T {
	var zero T
	value := define(flag, zero, usage)
	o.all = append(o.all, setting{flag, func(s *load.Spec) { *field(s) = *value }, func(s *load.Spec) any { return *field(s) }})
	return value
}

func newSettings(f *pflag.FlagSet) *settings {
	o := &settings{flags: f}
	type spec = load.Spec
	override(o, f.Duration, "duration", func(s *spec) *time.Duration { return &s.Duration }, "how long to measure (default 5s)")
	override(o, f.Duration, "warmup", func(s *spec) *time.Duration { return &s.Warmup }, "how long to run before measuring (default 1s)")
	override(o, f.Int, "publishers", func(s *spec) *int { return &s.Publishers }, "publishing connections")
	override(o, f.Int, "consumers", func(s *spec) *int { return &s.Consumers }, "consuming connections for each queue")
	override(o, f.Int, "queues", func(s *spec) *int { return &s.Queues }, "queues")
	override(o, f.Int, "size", func(s *spec) *int { return &s.Size }, "bytes in a body, at least 16")
	override(o, f.Int, "rate", func(s *spec) *int { return &s.Rate }, "messages a second from all publishers together; 0 is unlimited")
	override(o, f.Int, "window", func(s *spec) *int { return &s.Window }, "most messages published and not yet received")
	override(o, f.Int, "confirms", func(s *spec) *int { return &s.Confirms }, "most unconfirmed messages for each publisher; 0 turns confirms off")
	override(o, f.Int, "commit-every", func(s *spec) *int { return &s.CommitEvery }, "messages in each transaction of the tx loads")
	override(o, f.Int, "prefetch", func(s *spec) *int { return &s.Prefetch }, "most unacked messages for each consumer; 0 is unlimited")
	override(o, f.Int, "ack-every", func(s *spec) *int { return &s.AckEvery }, "messages that one ack covers; 0 is auto-ack")
	override(o, f.Bool, "persistent", func(s *spec) *bool { return &s.Persistent }, "publish persistent messages")
	override(o, f.Bool, "unbatched", func(s *spec) *bool { return &s.Unbatched }, "give each publish and each ack a write of its own")
	override(o, f.Int, "headers", func(s *spec) *int { return &s.Headers }, "headers on each message")
	override(o, f.Int, "priorities", func(s *spec) *int { return &s.Priorities }, "set x-max-priority, and mix all levels up to it")
	override(o, f.Int, "bindings", func(s *spec) *int { return &s.Bindings }, "bindings of the headers loads")
	override(o, f.Int, "groups", func(s *spec) *int { return &s.Groups }, "message groups of the groups loads")
	override(o, f.String, "queue-type", func(s *spec) *string { return &s.QueueType }, "x-queue-type, such as quorum")
	o.queueArgs = override(o, f.StringToString, "queue-arg", func(s *spec) *map[string]string { return &s.QueueArgs }, "a queue argument, as `NAME=VALUE`; repeatable")
	override(o, f.Int, "count", func(s *spec) *int { return &s.Count }, "messages for tail, expiry, fill and drain; queues or connections for the idle and import loads")
	override(o, f.Int, "bytes", func(s *spec) *int { return &s.Bytes }, "bytes of bodies that sparse publishes (default 10 GiB)")
	override(o, f.String, "queue", func(s *spec) *string { return &s.Queue }, "the queue of fill, drain and sparse (default leveret-bench.backlog)")
	override(o, f.Bool, "compressible", func(s *spec) *bool { return &s.Compressible }, "make the bodies of a backlog JSON-like instead of random")
	override(o, f.Duration, "ttl", func(s *spec) *time.Duration { return &s.TTL }, "each message's TTL in fill; the longest TTL in expiry")
	override(o, f.Duration, "delay", func(s *spec) *time.Duration { return &s.Delay }, "the wait in an x-delayed-message exchange, for fill and the delay loads")
	override(o, f.Duration, "rest", func(s *spec) *time.Duration { return &s.Rest }, "how long tail lets its backlog cool (default 5s)")
	return o
}

// apply gives each load those of the settings that were given and that it takes. It names one that none takes.
func (o *settings) apply(loads []load.Load) (unused string) {
	for _, s := range o.all {
		if !o.flags.Changed(s.flag) {
			continue
		}
		used := false
		for i := range loads {
			if loads[i].Takes(s.flag) {
				used = true
				s.apply(&loads[i].Spec)
			}
		}
		if !used {
			return s.flag
		}
	}
	return ""
}

// asFlags spells out the settings of a load that are not zero, or that are zero only by choice.
func (o *settings) asFlags(l load.Load) string {
	words := []string{"--load " + l.Kind()}
	usual, _ := load.Select([]string{l.Kind()}) // which is where it came from
	for _, s := range o.all {
		value := s.read(&l.Spec)
		if !l.Takes(s.flag) || reflect.ValueOf(value).IsZero() && reflect.ValueOf(s.read(&usual[0].Spec)).IsZero() {
			continue
		}
		switch value := value.(type) {
		case bool:
			words = append(words, strings.TrimSuffix(fmt.Sprintf("--%s=%t", s.flag, value), "=true"))
		case map[string]string:
			for _, name := range slices.Sorted(maps.Keys(value)) {
				words = append(words, fmt.Sprintf("--%s %s=%s", s.flag, name, value[name]))
			}
		default:
			words = append(words, fmt.Sprintf("--%s %v", s.flag, value))
		}
	}
	return strings.Join(words, " ")
}
