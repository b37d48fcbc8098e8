package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/load"
	"github.com/leveretmq/leveret/bench/internal/relay"
	"github.com/leveretmq/leveret/bench/internal/report"
	"github.com/leveretmq/leveret/internal/version"
)

// comparison runs loads on targets, which take turns so that a slow spell of the
// machine falls on all of them alike.
type comparison struct {
	loads     []load.Load
	targets   []load.Target
	rounds    int
	timeout   time.Duration
	relayArgs []string // starts the bare copy, if it is wanted
	bareCPU   int      // negative for any

	baseline baseline
	asFlags  func(load.Load) string

	json        bool
	chart, html string
	out         io.Writer
	status      status
}

// run prints what was measured even if a later round fails.
func (c *comparison) run(ctx context.Context) error {
	if err := c.preflight(ctx); err != nil {
		return err
	}
	if c.relayArgs != nil {
		child, err := relay.Start(c.relayArgs, c.bareCPU)
		if err != nil {
			return fmt.Errorf("starting the bare copy: %w", err)
		}
		defer child.Stop()
		bare := load.Target{Name: bareName, Address: client.Address{HostPort: child.HostPort}, Bare: true, Timeout: c.timeout}
		if slices.ContainsFunc(c.targets, func(t load.Target) bool { return t.PIDs != nil }) {
			bare.PIDs = []int{child.PID}
		}
		c.targets = append(c.targets, bare)
	}
	var results report.Report
	err := c.measure(ctx, &results)
	if len(results.Loads) == 0 {
		return err
	}
	problems := c.baseline.regressions(&results)
	if err != nil {
		problems = append(problems, err)
	}
	return errors.Join(errors.Join(problems...), c.write(&results, problems))
}

// preflight finds at once the mistakes that would otherwise waste a long run.
func (c *comparison) preflight(ctx context.Context) error {
	for flag, path := range map[string]string{"--chart": c.chart, "--html": c.html} {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			return fmt.Errorf("%s: %s is a directory", flag, path)
		}
	}
	for _, target := range c.targets {
		if !target.HasAMQP() {
			continue
		}
		conn, err := client.Dial(ctx, target.Address, target.Timeout)
		if err == nil {
			err = conn.Close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) measure(ctx context.Context, results *report.Report) error {
	for round := 1; round <= c.rounds; round++ {
		for i, l := range c.loads {
			for _, target := range c.targets {
				if target.Bare && !l.HasBareCopy() {
					continue
				}
				label := fmt.Sprintf("%s on %s", l.Name, target.Name)
				if c.rounds > 1 {
					label = fmt.Sprintf("round %d/%d, %s", round, c.rounds, label)
				}
				if err := c.takeTurn(ctx, label, i, target, results); err != nil {
					return fmt.Errorf("%s failed: %w", label, err)
				}
			}
		}
	}
	return nil
}

// takeTurn runs one round of load i on a target.
func (c *comparison) takeTurn(ctx context.Context, label string, i int, target load.Target, results *report.Report) error {
	l := c.loads[i]
	var progress load.Progress
	stop := c.status.watch(label, &progress)
	sample, trace, err := l.Run(ctx, target, &progress)
	stop()
	lack, lacking := errors.AsType[load.Lack](err)
	if err != nil && !lacking {
		return err
	}
	if i == len(results.Loads) {
		results.Loads = append(results.Loads, &report.Load{Name: l.Name, Headline: l.Headline(), Flags: c.asFlags(l), Settings: l.Spec})
	}
	result := results.Loads[i].Result(target.Name)
	switch {
	case lacking && len(result.Rounds) > 0:
		return fmt.Errorf("%w, unlike in an earlier round", err)
	case lacking:
		c.status.printf("%s: %v\n", label, err)
		result.Lacks = string(lack)
	case result.Lacks != "":
		return fmt.Errorf("it lacked %s in an earlier round", result.Lacks)
	default:
		c.status.printf("%s: %s\n", label, sample.Line(l.Headline()))
		results.Loads[i].Add(target.Name, sample)
		result.Traces = append(result.Traces, trace)
	}
	return nil
}

func (c *comparison) write(results *report.Report, problems []error) error {
	write := results.WriteTable
	if c.json {
		write = results.WriteJSON
	}
	page := report.Page{About: fmt.Sprintf("Ended %s. Rounds: %d. Generator: leveret %s on %s/%s. Its cores: %d.",
		time.Now().UTC().Format("2006-01-02 15:04 MST"), c.rounds, version.String(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())}
	for _, problem := range problems {
		page.Problems = append(page.Problems, problem.Error())
	}
	return errors.Join(write(c.out), save(c.chart, results.WriteChart), save(c.html, func(w io.Writer) error { return results.WriteHTML(w, page) }))
}

// save does nothing without a path.
func save(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var text bytes.Buffer
	if err := write(&text); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}
