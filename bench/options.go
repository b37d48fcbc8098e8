package bench

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/load"
	"github.com/leveretmq/leveret/bench/internal/proc"
)

const bareName = "bare copy"

// options holds the flags.
type options struct {
	urls, pids, loads []string
	rounds            int
	timeout           time.Duration
	bare              bool
	bareCPU           int
	json, quiet       bool
	chart             string
	settings          []setting
}

// setting is a flag that overrides part of a load's Spec.
type setting struct {
	flag  string
	apply func(*load.Spec)
}

// override defines a setting, given the method of pflag that defines its type.
func override[T any](o *options, define func(string, T, string) *T, flag string, field func(*load.Spec) *T, usage string) {
	var zero T
	value := define(flag, zero, usage)
	o.settings = append(o.settings, setting{flag, func(s *load.Spec) { *field(s) = *value }})
}

func (o *options) register(f *pflag.FlagSet) {
	f.SortFlags = false
	f.StringArrayVar(&o.urls, "url", []string{"amqp://localhost"}, "a broker, as `[NAME=]URL`; repeat it to compare several")
	f.StringArrayVar(&o.pids, "pid", nil, "a broker's process, as `[NAME=]PID`, to report its CPU and memory (Linux); repeat it to add up a cluster")
	f.StringSliceVar(&o.loads, "load", []string{"small"}, "the `loads` to run, separated by commas")
	f.IntVar(&o.rounds, "rounds", 1, "how often to run each load on each broker")
	f.DurationVar(&o.timeout, "timeout", 30*time.Second, "how long a broker may make no progress")
	f.BoolVar(&o.bare, "bare", false, "also measure a bare TCP copy, as the limit (default true with several brokers)")
	f.IntVar(&o.bareCPU, "bare-cpu", 0, "pin the bare copy to this `core` (Linux); implies --bare")
	f.BoolVar(&o.json, "json", false, "print JSON, with every round, instead of a table")
	f.StringVar(&o.chart, "chart", "", "draw the results in this SVG `file`")
	f.BoolVar(&o.quiet, "quiet", false, "show no progress")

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
	override(o, f.Int, "prefetch", func(s *spec) *int { return &s.Prefetch }, "most unacked messages for each consumer; 0 is unlimited")
	override(o, f.Int, "ack-every", func(s *spec) *int { return &s.AckEvery }, "messages that one ack covers; 0 is auto-ack")
	override(o, f.Bool, "persistent", func(s *spec) *bool { return &s.Persistent }, "publish persistent messages")
	override(o, f.Bool, "unbatched", func(s *spec) *bool { return &s.Unbatched }, "give each publish and each ack a write of its own")
	override(o, f.Int, "headers", func(s *spec) *int { return &s.Headers }, "headers on each message")
	override(o, f.Int, "priorities", func(s *spec) *int { return &s.Priorities }, "set x-max-priority, and mix all levels up to it")
	override(o, f.String, "queue-type", func(s *spec) *string { return &s.QueueType }, "x-queue-type, such as quorum")
	override(o, f.StringToString, "queue-arg", func(s *spec) *map[string]string { return &s.QueueArgs }, "a queue argument, as `NAME=VALUE`; repeatable")
	override(o, f.Int, "count", func(s *spec) *int { return &s.Count }, "messages for tail, expiry, fill and drain; queues or connections for the idle loads")
	override(o, f.Int, "bytes", func(s *spec) *int { return &s.Bytes }, "bytes of bodies that sparse publishes (default 10 GiB)")
	override(o, f.String, "queue", func(s *spec) *string { return &s.Queue }, "the queue of fill, drain and sparse (default leveret-bench.backlog)")
	override(o, f.Bool, "compressible", func(s *spec) *bool { return &s.Compressible }, "make the bodies of a backlog JSON-like instead of random")
	override(o, f.Duration, "ttl", func(s *spec) *time.Duration { return &s.TTL }, "each message's TTL in fill; the longest TTL in expiry")
	override(o, f.Duration, "delay", func(s *spec) *time.Duration { return &s.Delay }, "fill through an x-delayed-message exchange, with this delay")
	override(o, f.Duration, "rest", func(s *spec) *time.Duration { return &s.Rest }, "how long tail lets its backlog cool (default 5s)")
}

// comparison checks the flags and returns what they ask for.
func (o *options) comparison(cmd *cobra.Command) (*comparison, error) {
	flags := cmd.Flags()
	c := &comparison{
		rounds: o.rounds, timeout: o.timeout, json: o.json, chart: o.chart, bareCPU: -1,
		out: cmd.OutOrStdout(), status: newStatus(cmd.ErrOrStderr(), o.quiet),
	}
	switch {
	case o.rounds < 1:
		return nil, errors.New("--rounds must be at least 1")
	case o.timeout <= 0:
		return nil, errors.New("--timeout must be positive")
	case o.bareCPU < 0:
		return nil, errors.New("--bare-cpu must not be negative")
	}
	var err error
	if c.loads, err = o.selectLoads(flags); err != nil {
		return nil, err
	}
	if c.targets, err = o.targets(); err != nil {
		return nil, err
	}
	if flags.Changed("bare-cpu") {
		c.bareCPU = o.bareCPU
	}
	implied := !flags.Changed("bare") && (len(c.targets) > 1 || c.bareCPU >= 0)
	if (o.bare || implied) && slices.ContainsFunc(c.loads, load.Load.HasBareCopy) {
		c.relayArgs = append(strings.Fields(cmd.CommandPath())[1:], relayCommand)
	}
	return c, nil
}

func (o *options) selectLoads(flags *pflag.FlagSet) ([]load.Load, error) {
	loads, err := load.Select(o.loads)
	if err != nil {
		return nil, err
	}
	if len(loads) == 0 {
		return nil, errors.New("--load names no load")
	}
	for _, s := range o.settings {
		if !flags.Changed(s.flag) {
			continue
		}
		if !slices.ContainsFunc(loads, func(l load.Load) bool { return l.Takes(s.flag) }) {
			return nil, fmt.Errorf("--%s has no effect on --load %s", s.flag, strings.Join(o.loads, ","))
		}
		for i := range loads {
			if loads[i].Takes(s.flag) {
				s.apply(&loads[i].Spec)
			}
		}
	}
	for _, l := range loads {
		if err := l.Validate(); err != nil {
			return nil, fmt.Errorf("%s: %w", l.Name, err)
		}
	}
	return loads, nil
}

func (o *options) targets() ([]load.Target, error) {
	var targets []load.Target
	find := func(name string) int {
		return slices.IndexFunc(targets, func(t load.Target) bool { return t.Name == name })
	}
	for i, text := range o.urls {
		name, url, _ := strings.Cut(text, "=")
		if url == "" || strings.ContainsAny(name, ":@") { // any = belongs to the URL
			name, url = "", text
		}
		address, err := client.ParseURL(url)
		if err != nil {
			return nil, fmt.Errorf("--url number %d: %w", i+1, err)
		}
		if name == "" {
			name = address.HostPort
		}
		if find(name) >= 0 || name == bareName || strings.ContainsFunc(name, unicode.IsControl) {
			return nil, fmt.Errorf("--url number %d needs a printable name of its own, as NAME=URL", i+1)
		}
		targets = append(targets, load.Target{Name: name, Address: address, Timeout: o.timeout})
	}
	for _, text := range o.pids {
		name, number, named := strings.Cut(text, "=")
		if !named && len(targets) == 1 {
			name, number = targets[0].Name, text
		}
		i := find(name)
		pid, err := strconv.Atoi(number)
		if i < 0 || err != nil {
			return nil, fmt.Errorf("--pid %q: want NAME=PID, with the name of a --url", text)
		}
		if _, err := proc.Read(pid); err != nil {
			return nil, fmt.Errorf("--pid %q needs a running process and Linux's /proc: %w", text, err)
		}
		if slices.Contains(targets[i].PIDs, pid) {
			return nil, fmt.Errorf("--pid %q is given twice", text)
		}
		targets[i].PIDs = append(targets[i].PIDs, pid)
	}
	return targets, nil
}
