package bench

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/leveretmq/leveret/bench/internal/load"
)

const (
	bareName    = "bare copy"
	defaultLoad = "small"
)

// options holds the flags.
type options struct {
	urls, pids, loads  []string
	otherNodes         []string
	rounds             int
	timeout            time.Duration
	bare               bool
	bareCPU            int
	json, quiet        bool
	chart, html        string
	scenario, baseline string
	tolerance          float64
	settings           *settings
}

func (o *options) register(f *pflag.FlagSet) {
	f.SortFlags = false
	f.StringArrayVar(&o.urls, "url", []string{"amqp://localhost"}, "a broker, as `[NAME=]URL`; repeat it to compare several, or with one NAME to add amqps, stomp, ws and http")
	f.StringArrayVar(&o.otherNodes, "other-node", nil, "another node of a broker's cluster, as `[NAME=]URL`, to hold the queues of the other-node loads")
	f.StringArrayVar(&o.pids, "pid", nil, "a broker's process, as `[NAME=]PID`, to report its CPU and memory (Linux); repeat it to add up a cluster")
	f.StringSliceVar(&o.loads, "load", []string{defaultLoad}, "the `loads` to run, separated by commas")
	f.StringVar(&o.scenario, "scenario", "", "run the loads of this YAML `file`")
	f.IntVar(&o.rounds, "rounds", 1, "how often to run each load on each broker")
	f.DurationVar(&o.timeout, "timeout", 30*time.Second, "how long a broker may make no progress")
	f.BoolVar(&o.bare, "bare", false, "also measure a bare TCP copy, as the limit (default true with several brokers)")
	f.IntVar(&o.bareCPU, "bare-cpu", 0, "pin the bare copy to this `core` (Linux); implies --bare")
	f.BoolVar(&o.json, "json", false, "print JSON, with every round, instead of a table")
	f.StringVar(&o.chart, "chart", "", "draw the results in this SVG `file`")
	f.StringVar(&o.html, "html", "", "write a report with throughput and latency charts to this HTML `file`")
	f.StringVar(&o.baseline, "baseline", "", "fail if a result is worse than in this `file`, which --json printed")
	f.Float64Var(&o.tolerance, "tolerance", 10, "the `percentage` by which a result may be worse than the baseline")
	f.BoolVar(&o.quiet, "quiet", false, "show no progress")
	o.settings = newSettings(f)
}

// comparison checks the flags and returns what they ask for.
func (o *options) comparison(cmd *cobra.Command) (*comparison, error) {
	flags := cmd.Flags()
	c := &comparison{
		timeout: o.timeout, json: o.json, chart: o.chart, html: o.html, bareCPU: -1, asFlags: o.settings.asFlags,
		out: cmd.OutOrStdout(), status: newStatus(cmd.ErrOrStderr(), o.quiet),
	}
	switch {
	case o.rounds < 1:
		return nil, errors.New("--rounds must be at least 1")
	case o.timeout <= 0:
		return nil, errors.New("--timeout must be positive")
	case o.bareCPU < 0:
		return nil, errors.New("--bare-cpu must not be negative")
	case !(o.tolerance >= 0 && o.tolerance <= 1e6):
		return nil, errors.New("--tolerance must be a percentage, from 0")
	case flags.Changed("tolerance") && !flags.Changed("baseline"):
		return nil, errors.New("--tolerance needs --baseline")
	case flags.Changed("scenario") && flags.Changed("load"):
		return nil, errors.New("give --scenario or --load, not both")
	}
	var err error
	c.loads, err = o.selectLoads(flags)
	if err != nil {
		return nil, err
	}
	c.targets, err = o.targets()
	if err != nil {
		return nil, err
	}
	c.rounds = o.rounds
	if flags.Changed("baseline") {
		c.baseline.tolerance = o.tolerance / 100
		c.baseline.figures, err = o.readBaseline(c.loads, c.targets)
		if err != nil {
			return nil, fmt.Errorf("--baseline: %w", err)
		}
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

// selectLoads also takes the rounds from a scenario, unless a flag gives them.
func (o *options) selectLoads(flags *pflag.FlagSet) (loads []load.Load, err error) {
	source := "--load " + strings.Join(o.loads, ",")
	if flags.Changed("scenario") {
		s, err := readScenario(o.scenario)
		if err != nil {
			return nil, err
		}
		loads, source = s.loads, "the loads of "+o.scenario
		if s.rounds > 0 && !flags.Changed("rounds") {
			o.rounds = s.rounds
		}
	} else if loads, err = load.Select(o.loads); err != nil {
		return nil, err
	}
	if len(loads) == 0 {
		return nil, errors.New("--load names no load")
	}
	if unused := o.settings.apply(loads); unused != "" {
		return nil, fmt.Errorf("--%s has no effect on %s", unused, source)
	}
	for _, l := range loads {
		if err := l.Validate(); err != nil {
			return nil, fmt.Errorf("%s: %w", l.Name, err)
		}
	}
	return loads, nil
}
