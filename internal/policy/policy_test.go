package policy

import (
	"log/slog"
	"math"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
)

func withKey(key string, value any) catalog.Parameter {
	return Policy{VHost: "/", Name: "p", Definition: map[string]any{key: value}}.Parameter()
}

// Applied.Rules panics otherwise, and would do so again at each start.
func TestEveryPolicyThatIsAcceptedGivesRules(t *testing.T) {
	values := []any{true, 1.5, math.MinInt64, -1, 0, 1, math.MaxInt64, "", "x", "at-least-once", RejectPublish, RejectPublishDLX}
	for key, spec := range policyKeys {
		accepted := 0
		for _, value := range values {
			p := withKey(key, value)
			if CheckParameter(p) != nil {
				continue
			}
			accepted++
			s := NewSettings(catalog.VHost{}, []catalog.Parameter{p}, Classic, slog.Default())
			for i, name := range QueueTypeNames() {
				kind := QueueType(i)
				if r := s.ForQueue("q", kind).Rules(amqperr.Queue("/", "q"), kind, frame.AppendField(nil, TypeArgument, frame.String(name))); r.Type != kind {
					t.Errorf("%s of %v makes a %s queue %s", key, value, kind, r.Type)
				}
			}
		}
		if spec.effective && accepted == 0 {
			t.Errorf("%s takes none of the values", key)
		}
	}
}

func TestAKeyThatIsLaxerThanItsArgumentIsRefused(t *testing.T) {
	policyKeys["retry-delay"] = policyKey{valid: isAnything, on: onBoth, effective: true}
	defer delete(policyKeys, "retry-delay")
	if good, bad := CheckParameter(withKey("retry-delay", 0)), CheckParameter(withKey("retry-delay", -1)); good != nil || bad == nil {
		t.Errorf("0 gives %v, and -1 gives %v", good, bad)
	}
}
