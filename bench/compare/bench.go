package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/bench/internal/load"
	"github.com/leveretmq/leveret/bench/internal/report"
)

// bench runs one round of a load on every broker. If no peer can run it, Leveret's plain load stands in for one.
func (c *comparison) bench(ctx context.Context, l load.Load) (*report.Load, error) {
	ours := c.own.lone
	if strings.HasPrefix(l.Name, "other-node") {
		ours = c.own.cluster
	}
	measured, err := c.runBench(ctx, l, ours, brokers{c.urls, c.pids, c.otherNodes})
	if err != nil {
		return measured, err
	}
	switch lacks := measured.Results[0].Lacks; {
	case lacks == "amqps://": // it has no --tls-cert
		return measured, nil
	case lacks != "":
		return measured, fmt.Errorf("%s lacks %s", ownName, lacks)
	case measured.Rival() != nil || l.Plain == "":
		return measured, nil
	}
	plain, err := load.Select([]string{l.Plain})
	if err != nil {
		return measured, err
	}
	standIn, err := c.runBench(ctx, plain[0], c.own.lone)
	if err != nil {
		return measured, err
	}
	measured.Add("our "+l.Plain, standIn.Results[0].Median)
	return measured, nil
}

func (c *comparison) runBench(ctx context.Context, l load.Load, all ...brokers) (*report.Load, error) {
	args := []string{c.binary, "bench", "--json", "--quiet", "--bare=false", "--load", l.Name}
	if l.Takes("duration") {
		args = append(args, "--duration", c.duration.String(), "--warmup", c.warmup.String())
	}
	for _, some := range all {
		args = append(args, some.benchFlags()...)
	}
	out, err := c.generate(ctx, args...)
	results, parseErr := report.ParseJSON(out)
	if parseErr != nil {
		return nil, cmp.Or(err, parseErr)
	}
	return results.Loads[0], err
}

// benchFlags leaves out OpenWire, which bench does not speak, and so any broker that has nothing else.
func (b brokers) benchFlags() (flags []string) {
	var names []string
	for _, url := range b.urls {
		name, address, _ := strings.Cut(url, "=")
		if !isOpenWire(address) {
			flags = append(flags, "--url", url)
			names = append(names, name)
		}
	}
	for _, pid := range b.pids {
		if name, _, _ := strings.Cut(pid, "="); slices.Contains(names, name) {
			flags = append(flags, "--pid", pid)
		}
	}
	for _, url := range b.otherNodes {
		flags = append(flags, "--other-node", url)
	}
	return flags
}
