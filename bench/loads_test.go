package bench

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/bench/internal/load"
	"github.com/leveretmq/leveret/bench/internal/report"
	"github.com/leveretmq/leveret/leverettest"
)

const brief = " --duration 100ms --warmup 0"

// measure runs the command and returns its report.
func measure(t *testing.T, url, args string) report.Report {
	t.Helper()
	stdout, _, err := execute(t.Context(), append([]string{"--json", "--url", "a=" + url}, strings.Fields(args)...)...)
	if err != nil {
		t.Fatalf("%s: %v", args, err)
	}
	var results report.Report
	if err := json.Unmarshal([]byte(stdout), &results); err != nil {
		t.Fatal(err)
	}
	return results
}

func TestEveryLoadPassesItsChecks(t *testing.T) {
	url, interfaces := everyInterface(t)
	small := map[string]string{
		"duration": "100ms", "warmup": "0", "window": "500", "count": "200", "rest": "0",
	}
	for _, l := range load.Catalog() {
		if l.Takes("queue") {
			continue // see TestDrainFindsWhatWasLeft
		}
		t.Run(l.Name, func(t *testing.T) {
			if strings.HasPrefix(l.Name, "tls-") && runtime.GOOS != "linux" {
				t.Skip("SSL_CERT_FILE names the roots only on Linux")
			}
			args := interfaces + " --load " + l.Name
			for flag, value := range small {
				if l.Takes(flag) && (flag != "window" || l.Spec.Window > 500) {
					args += " --" + flag + " " + value
				}
			}
			if l.Name == "expiry" {
				args += " --ttl 100ms"
			}
			got := measure(t, url, args).Loads[0].Results[0]
			needsPID := l.Headline() == report.MemoryEach || l.Headline() == report.CPUPerMessage
			if got.Median[report.Rate] <= 0 || got.Median[l.Headline()] <= 0 && !needsPID {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestMixedSettingsPassTheChecks(t *testing.T) {
	url, interfaces := everyInterface(t)
	for _, args := range []string{
		"--load priority,fanout --publishers 3 --queues 2 --consumers 2 --rate 2000 --confirms 10",
		"--load durable --queues 3 --queue-type quorum --headers 3 --window 200",
		"--size 300000 --window 3",
		"--load tx-1 --commit-every 7 --publishers 2 --rate 3000",
		"--load get,http-get,dead-letter,selectors,groups --publishers 2 --consumers 3 --window 50",
		"--load stomp,websocket --size 700000 --window 3 --confirms 2 --ack-every 2 --unbatched",
	} {
		for _, l := range measure(t, url, interfaces+" "+args+brief).Loads {
			if got := l.Results[0].Median; got[report.P50] <= 0 {
				t.Errorf("%s: got %v", args, got)
			}
		}
	}
}

func TestDrainFindsWhatWasLeft(t *testing.T) {
	url := leverettest.Start(t).AMQPURL
	for args, want := range map[string]float64{
		"--load fill,drain --count 1234 --compressible --ttl 1h": 1234,
		"--load fill,drain --count 50 --delay 50ms":              50,
		"--load sparse,drain --size 100 --bytes 350000":          3,
	} {
		t.Run(args, func(t *testing.T) {
			if got := measure(t, url, args).Loads[1].Results[0].Median[report.Count]; got != want {
				t.Errorf("drained %v messages, want %v", got, want)
			}
			wantFailure(t, url, "--load drain", "missing or empty")
		})
	}
}

func wantFailure(t *testing.T, url, args, want string) {
	t.Helper()
	_, _, err := execute(t.Context(), append([]string{"--url", url}, strings.Fields(args)...)...)
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", args, err, want)
	}
}

func TestBacklogIsGuardedAndCounted(t *testing.T) {
	url := leverettest.Start(t).AMQPURL
	measure(t, url, "--load fill --count 10")
	wantFailure(t, url, "--load fill --count 10", "already holds 10 messages")
	wantFailure(t, url, "--load drain --count 9", "more than --count 9")
	wantFailure(t, url, "--load drain --count 11 --timeout 1s", "the first missing is number 10")
}

func TestBrokersTakeTurnsBesideTheBareCopy(t *testing.T) {
	url, chart := leverettest.Start(t).AMQPURL, filepath.Join(t.TempDir(), "chart.svg")
	var got []string
	for _, l := range measure(t, url, "--url b="+url+" --load latency,durable --window 10 --rounds 2 --chart "+chart+brief).Loads {
		for _, result := range l.Results {
			if len(result.Rounds) == 2 && result.Ratio > 0 {
				got = append(got, result.Target)
			}
		}
	}
	if want := "a,b,bare copy,a,b"; strings.Join(got, ",") != want {
		t.Errorf("got %q, want %s", got, want)
	}
	if svg, err := os.ReadFile(chart); err != nil || !strings.Contains(string(svg), bareName) {
		t.Errorf("the chart is %q, %v", svg, err)
	}
}

// interrupter cancels a run once its progress shows a phase.
type interrupter struct {
	phase  string
	cancel context.CancelFunc
}

func (i interrupter) Write(line []byte) (int, error) {
	if strings.Contains(string(line), i.phase) {
		i.cancel()
	}
	return len(line), nil
}

func TestInterruptedRunDeletesItsQueue(t *testing.T) {
	url := leverettest.Start(t).AMQPURL
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cmd := Command()
	cmd.SetArgs([]string{"--url", url, "--load", "fill", "--rate", "100", "--queue", "interrupted"})
	cmd.SetErr(interrupter{"filling", cancel})
	if err := cmd.ExecuteContext(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want a cancellation", err)
	}
	wantFailure(t, url, "--load drain --queue interrupted", "missing or empty")
}
