package model

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/internal/target"
)

var (
	firstSeed = flag.Uint64("seed", 1, "seed of the first sequence")
	sequences = flag.Uint64("sequences", 20, "number of sequences, with consecutive seeds")
)

func TestBrokerAgreesWithModel(t *testing.T) {
	target.URL(t) // one broker serves every sequence
	for seed := *firstSeed; seed < *firstSeed+*sequences; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			d, err := newDriver(target.Dial(t).Connection)
			target.Must(t, err)
			defer d.cleanUp()
			seq := generate(seed)
			for i, s := range seq.steps {
				got, err := d.run(s, seq.want[i])
				if err != nil || got.String() != seq.want[i].String() {
					t.Fatalf("replay with -seed %d -sequences 1\n%sthe model expects\n%vthe broker gave (error: %v)\n%v",
						seed, seq.transcript(i), seq.want[i], err, got)
				}
			}
		})
	}
}

// transcript lists the steps up to last, and the agreed outcome of those before it.
func (seq sequence) transcript(last int) string {
	var text strings.Builder
	for i, s := range seq.steps[:last] {
		fmt.Fprintf(&text, "%d. %v\n%v", i, s, seq.want[i])
	}
	fmt.Fprintf(&text, "%d. %v\n", last, seq.steps[last])
	return text.String()
}

func TestSeedFixesTheSequence(t *testing.T) {
	first, second := generate(1), generate(1)
	if first.transcript(stepsPerSequence) != second.transcript(stepsPerSequence) {
		t.Fatal("one seed gave two sequences")
	}
}

// Leaving out races must not leave out a rule.
func TestSequencesReachEveryOutcome(t *testing.T) {
	missing := []string{
		"reason:rejected", "reason:maxlen", "reason:expired", "count:2", "original-expiration", "CC:",
		"redelivered=true", "return of", "acked=true", "acked=false", "broker cancels",
		"reply code 403", "reply code 404", "reply code 406",
		"txCommit", "txRollback", "recoverAll", "multiple:true", "purge", "unbind",
	}
	for seed := uint64(1); len(missing) > 0; seed++ {
		if seed > 50 {
			t.Fatalf("no sequence holds %q", missing)
		}
		text := generate(seed).transcript(stepsPerSequence)
		for _, outcome := range missing {
			if strings.Contains(text, outcome) {
				missing = without(missing, outcome)
			}
		}
	}
}
