package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// ParseJSON reads what WriteJSON wrote.
func ParseJSON(text string) (*Report, error) {
	var r Report
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return nil, err
	}
	if len(r.Loads) == 0 || slices.ContainsFunc(r.Loads, func(l *Load) bool { return l == nil || slices.Contains(l.Results, nil) }) {
		return nil, errors.New("it holds no results")
	}
	return &r, nil
}

// Compare notes the headline that the result had before, which must be positive.
// It returns an error if the result is worse by more than a share of that.
func (l *Load) Compare(result *Result, before, tolerance float64) error {
	headline := l.Headline.column()
	now, measured := result.Median[l.Headline]
	if !measured {
		return fmt.Errorf("%s on %s has no %s to compare with the baseline's", l.Name, result.Target, headline.label)
	}
	result.Baseline = before
	worse := now/before - 1
	if l.Headline.higherIsBetter() {
		worse = -worse
	}
	result.Regressed = worse > tolerance
	if result.Regressed {
		return fmt.Errorf("%s on %s regressed: %s went from %s to %s, which is %s worse, and the tolerance is %s",
			l.Name, result.Target, headline.label, headline.format(before), headline.format(now), percent(worse), percent(tolerance))
	}
	return nil
}

// sinceBaseline returns the table's cells for the earlier headline and the change.
func (l *Load) sinceBaseline(result *Result) (before, change string) {
	if result.Baseline == 0 {
		return absent, absent
	}
	change = fmt.Sprintf("%+.1f%%", 100*(result.Median[l.Headline]/result.Baseline-1))
	if result.Regressed {
		change += " REGRESSED"
	}
	return l.Headline.column().format(result.Baseline), change
}
