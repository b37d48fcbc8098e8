package fuzz

import (
	"errors"
	"testing"

	"github.com/leveretmq/leveret/internal/selector"
)

type selectorFields map[string]selector.Value

func (f selectorFields) Field(name string) selector.Value { return f[name] }

func FuzzSelector(f *testing.F) {
	f.Add("s LIKE 'a!_%_' ESCAPE '!' AND (n NOT BETWEEN -1 AND 0x10 OR gone IS NULL)", "a_bc", int64(3))
	f.Add(`NOT b OR "s" NOT IN ('it''s', '') OR n / 0 % 2 <> f * 1.5e3f`, "it's", int64(-1))
	f.Add("((s = 'open", "", int64(0))
	f.Fuzz(func(t *testing.T, text, s string, n int64) {
		parsed, err := selector.Parse(text)
		if refusal, ok := errors.AsType[*selector.Error](err); ok != (err != nil) || ok && refusal.Offset > len(text) {
			t.Fatalf("the error is %#v", err)
		}
		if parsed == nil {
			return
		}
		message := selectorFields{"s": selector.Text([]byte(s)), "n": selector.Int(n), "f": selector.Float(float64(n) / 3), "b": selector.Bool(n > 0)}
		matches := parsed.Matches(message)
		// Wrapping it may take it over a limit.
		if opposite, err := selector.Parse("NOT (" + text + ")"); err == nil && matches && opposite.Matches(message) {
			t.Fatal("it and its negation both match")
		}
		if same, err := selector.Parse("NOT NOT (" + text + ")"); err == nil && same.Matches(message) != matches {
			t.Fatal("a double negation changes it")
		}
	})
}
