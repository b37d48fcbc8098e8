package bench

import (
	"fmt"
	"slices"

	"github.com/leveretmq/leveret/bench/internal/load"
	"github.com/leveretmq/leveret/bench/internal/report"
	"github.com/leveretmq/leveret/internal/textfile"
)

const maxBaselineSize = 64 << 20

// baseline holds an earlier run's headline for each load and broker of this run.
type baseline struct {
	figures   map[pairing]float64
	tolerance float64 // a share
}

type pairing struct{ load, target string }

// readBaseline refuses a file that leaves anything unjudged, since a pipeline would take that for a pass.
func (o *options) readBaseline(loads []load.Load, targets []load.Target) (map[pairing]float64, error) {
	text, err := textfile.Read(o.baseline, maxBaselineSize)
	if err != nil {
		return nil, err
	}
	earlier, err := report.ParseJSON(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not the output of bench --json: %w", o.baseline, err)
	}
	figures := map[pairing]float64{}
	for _, l := range loads {
		i := slices.IndexFunc(earlier.Loads, func(old *report.Load) bool { return old.Name == l.Name })
		if i < 0 {
			return nil, fmt.Errorf("it has no load %q: record it again with --json", l.Name)
		}
		old := earlier.Loads[i]
		if now := o.settings.asFlags(l); old.Flags != now {
			return nil, fmt.Errorf("%s ran with other settings\n  then: %s\n  now:  %s", l.Name, old.Flags, now)
		}
		brokers := slices.DeleteFunc(old.Results, func(r *report.Result) bool { return r.Target == bareName })
		for _, target := range targets {
			i := slices.IndexFunc(brokers, func(r *report.Result) bool {
				return r.Target == target.Name || len(brokers) == 1 && len(targets) == 1 // whose address may have changed
			})
			if i >= 0 && brokers[i].Lacks != "" {
				continue // there was nothing that could get worse
			}
			if i < 0 || brokers[i].Median[l.Headline()] <= 0 {
				return nil, fmt.Errorf("it has no %s for %s on %s", l.Headline(), l.Name, target.Name)
			}
			figures[pairing{l.Name, target.Name}] = brokers[i].Median[l.Headline()]
		}
	}
	return figures, nil
}

// regressions marks the results, and describes those that got worse.
func (b baseline) regressions(results *report.Report) (found []error) {
	for _, l := range results.Loads {
		for _, result := range l.Results {
			if before, ok := b.figures[pairing{l.Name, result.Target}]; ok {
				if err := l.Compare(result, before, b.tolerance); err != nil {
					found = append(found, err)
				}
			}
		}
	}
	return found
}
