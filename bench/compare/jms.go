package main

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/bench/internal/report"
)

const (
	jmsGroup = "jms"
	// jmsWarmup is the least in which the client's JVM compiles its hot code.
	jmsWarmup = 4 * time.Second
)

// jmsLoad is a load of the Java generator, which uses ActiveMQ's own client.
type jmsLoad struct {
	name, setting string
	headline      report.Metric
}

var jmsLoads = []jmsLoad{
	{"jms-1", "non-persistent:1", report.Rate},
	{"jms-8", "non-persistent:8", report.Rate},
	{"jms-persistent-1", "persistent:1", report.Rate},
	{"jms-persistent-8", "persistent:8", report.Rate},
	{"jms-tx-100", "transacted:1", report.Rate},
	{"jms-steady-20k", "non-persistent:1:20000", report.P50},
}

func isJMS(name string) bool {
	return name == jmsGroup || slices.ContainsFunc(jmsLoads, func(l jmsLoad) bool { return l.name == name })
}

func isOpenWire(address string) bool { return strings.HasPrefix(address, "tcp://") }

func (l jmsLoad) run(ctx context.Context, c *comparison) (*report.Load, error) {
	measured := &report.Load{Name: l.name, Headline: l.headline, Flags: "-Dloads=" + l.setting}
	if c.jmsJars == "" {
		measured.Result(ownName).Lacks = "--jms-jars"
		return measured, nil
	}
	peers, err := brokers{urls: slices.Concat(c.own.lone.urls, c.urls), pids: slices.Concat(c.own.lone.pids, c.pids)}.jmsArguments()
	if err != nil {
		return nil, err
	}
	out, err := c.generate(ctx, append([]string{
		"java", "-cp", filepath.Join(c.jmsJars, "*"), "-Duser.language=en", measured.Flags, "-Drounds=1",
		"-Dseconds=" + wholeSeconds(c.duration), "-Dwarmup=" + wholeSeconds(max(c.warmup, jmsWarmup)), c.jmsSource,
	}, peers...)...)
	if err != nil {
		return nil, err
	}
	if err := l.read(out, measured); err != nil {
		return nil, err
	}
	return measured, nil
}

func wholeSeconds(d time.Duration) string { return fmt.Sprint(math.Ceil(d.Seconds())) }

// jmsArguments returns NAME,URL,PID for each broker that has OpenWire.
func (b brokers) jmsArguments() (arguments []string, err error) {
	for _, url := range b.urls {
		name, address, _ := strings.Cut(url, "=")
		if !isOpenWire(address) {
			continue
		}
		i := slices.IndexFunc(b.pids, func(pid string) bool { return strings.HasPrefix(pid, name+"=") })
		if i < 0 || strings.ContainsAny(name, ", ") {
			return nil, fmt.Errorf("for JMS, %q needs a --pid, and a name without commas or spaces", name)
		}
		arguments = append(arguments, name+","+address+","+strings.TrimPrefix(b.pids[i], name+"="))
	}
	return arguments, nil
}

// read adds the rows of the generator's table.
func (l jmsLoad) read(table string, into *report.Load) error {
	for line := range strings.Lines(table) {
		row, ok := strings.CutPrefix(line, l.setting+" ")
		if !ok {
			continue
		}
		var broker, skipped string
		var rate, cpu, p50, p99 float64
		if _, err := fmt.Sscan(row, &broker, &rate, &cpu, &skipped, &skipped, &skipped, &p50, &p99); err != nil {
			return fmt.Errorf("cannot read %q: %w", line, err)
		}
		if rate == 0 {
			return fmt.Errorf("%s delivered nothing", broker)
		}
		const micro = float64(time.Microsecond)
		into.Add(broker, report.Sample{report.Rate: rate, report.CPUPerMessage: cpu * micro, report.P50: p50 * micro, report.P99: p99 * micro})
	}
	if len(into.Results) == 0 {
		return fmt.Errorf("no results in %q", table)
	}
	return nil
}
