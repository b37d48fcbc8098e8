package faults

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func harmless(*Fault) func() { return nil }

func hits(t *testing.T, spec Spec, chances int) (hit []int) {
	t.Helper()
	var b Registry
	if _, err := b.Set("f", spec, harmless); err != nil {
		t.Fatal(err)
	}
	for i := range chances {
		if b.Active()[0].Fires() {
			hit = append(hit, i)
		}
	}
	return hit
}

func TestTheSeedDecidesTheHits(t *testing.T) {
	spec := Spec{Kind: Nack, Share: 0.1, Seed: 7}
	first := hits(t, spec, 10_000)
	if len(first) < 900 || len(first) > 1100 {
		t.Errorf("a share of 0.1 hit %d of 10000", len(first))
	}
	spec.Count = 5
	if !slices.Equal(hits(t, spec, 10_000), first[:5]) {
		t.Error("a count of 5 did not hit the same first five")
	}
	spec.Seed++
	if slices.Equal(hits(t, spec, 10_000), first[:5]) {
		t.Error("another seed hit the same")
	}
}

func TestRefusals(t *testing.T) {
	for _, tc := range []struct {
		spec    Spec
		mention string
	}{
		{Spec{Kind: "Nack", Share: 1}, "kind"},
		{Spec{Kind: Nack, Share: 1, Queue: "q"}, "vhost"},
		{Spec{Kind: Nack}, "share"},
		{Spec{Kind: Nack, Share: 1.01}, "share"},
		{Spec{Kind: Nack, Share: math.NaN()}, "share"},
		{Spec{Kind: Nack, Share: 1, Count: -1}, "count"},
		{Spec{Kind: Nack, Share: 1, Duration: InMillis(-1)}, "duration"},
		{Spec{Kind: Nack, Share: 1, Duration: InMillis(math.MaxInt64)}, "duration"},
		{Spec{Kind: Nack, Share: 1, Delay: InMillis(1)}, "only a delay"},
		{Spec{Kind: Nack, Share: 1, Every: 100}, "only a drop"},
		{Spec{Kind: Nack, Share: 1, Resource: "disk"}, "only an alarm"},
		{Spec{Kind: Delay, Share: 1}, "needs a delay"},
		{Spec{Kind: Delay, Share: 1, Delay: 600_001}, "needs a delay"},
		{Spec{Kind: Drop, Share: 1, Every: 9}, "between drops"},
		{Spec{Kind: Alarm, Share: 1, VHost: "/", Queue: "q"}, "no queue"},
		{Spec{Kind: Alarm, Share: 0.5}, "no queue, share"},
		{Spec{Kind: Alarm, Share: 1, Resource: "cpu"}, "memory or disk"},
	} {
		var b Registry
		if _, err := b.Set("f", tc.spec, harmless); err == nil || !strings.Contains(err.Error(), tc.mention) || b.Active() != nil {
			t.Errorf("%+v: got %v, want a refusal with %q", tc.spec, err, tc.mention)
		}
	}
}

func TestAFullBoardStillReplaces(t *testing.T) {
	var b Registry
	spec, undone := Spec{Kind: Nack, Share: 1}, 0
	for i := range maxFaults {
		if created, err := b.Set(fmt.Sprint(i), spec, func(*Fault) func() { return func() { undone++ } }); !created || err != nil {
			t.Fatal(created, err)
		}
	}
	if _, err := b.Set("more", spec, harmless); err == nil {
		t.Error("there is no limit")
	}
	if created, err := b.Set("3", spec, harmless); created || err != nil || undone != 1 {
		t.Errorf("replacing: created %v, %v, %d undone", created, err, undone)
	}
	b.Clear(func(*Fault) bool { return true })
	if b.Active() != nil || undone != maxFaults {
		t.Errorf("after clearing: %d left, %d undone", len(b.Active()), undone)
	}
}

func TestADurationEndsAFault(t *testing.T) {
	var b Registry
	ended := make(chan struct{})
	if _, err := b.Set("f", Spec{Kind: Alarm, Share: 1, Duration: 1}, func(*Fault) func() { return func() { close(ended) } }); err != nil {
		t.Fatal(err)
	}
	select {
	case <-ended:
	case <-time.After(time.Minute):
		t.Fatal("it has not ended")
	}
	if b.Clear(func(*Fault) bool { return true }) {
		t.Error("it is still listed")
	}
}
