package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/leveretmq/leveret/bench/internal/load"
	"github.com/leveretmq/leveret/bench/internal/report"
)

// job is a load, with the way to run one round of it. After an error, run may still return some results.
type job struct {
	name string
	run  func(context.Context, *comparison) (*report.Load, error)
}

// jobs returns the loads that --load names, those of JMS last.
func (o *options) jobs() (jobs []job, err error) {
	loads, err := load.Select(slices.DeleteFunc(slices.Clone(o.loads), isJMS))
	for _, l := range loads {
		jobs = append(jobs, job{l.Name, func(ctx context.Context, c *comparison) (*report.Load, error) { return c.bench(ctx, l) }})
	}
	for _, l := range jmsLoads {
		if slices.Contains(o.loads, l.name) || slices.Contains(o.loads, jmsGroup) {
			jobs = append(jobs, job{l.name, l.run})
		}
	}
	return jobs, err
}

// comparison is Leveret, running, and the peers that the options name.
type comparison struct {
	*options
	own      *nodes
	progress io.Writer
}

// measure goes on after a failure, so that one broken peer does not cost the whole table.
func (c *comparison) measure(ctx context.Context, jobs []job) (*report.Report, error) {
	var results report.Report
	var failures []error
	for round := 1; round <= c.rounds; round++ {
		for _, j := range jobs {
			err := holding(c.lock, func() error {
				_, _ = fmt.Fprintf(c.progress, "round %d/%d, %s\n", round, c.rounds, j.name) // progress is not worth failing a run for
				measured, err := j.run(ctx, c)
				merge(&results, measured)
				return err
			})
			if ctx.Err() != nil {
				return &results, errors.Join(append(failures, context.Cause(ctx))...)
			}
			if err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", j.name, err))
			}
		}
	}
	return &results, errors.Join(failures...)
}

// merge adds a round, if there is one, to the earlier rounds of its load.
func merge(results *report.Report, round *report.Load) {
	if round == nil {
		return
	}
	i := slices.IndexFunc(results.Loads, func(l *report.Load) bool { return l.Name == round.Name })
	if i < 0 {
		results.Loads = append(results.Loads, round)
		return
	}
	for _, result := range round.Results {
		for _, sample := range result.Rounds {
			results.Loads[i].Add(result.Target, sample)
		}
	}
}
