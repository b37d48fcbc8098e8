package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/leveretmq/leveret/bench"
	"github.com/leveretmq/leveret/bench/internal/report"
	leveret "github.com/leveretmq/leveret/internal/node"
	"github.com/leveretmq/leveret/leverettest"
)

// TestMain lets the test binary stand in for leveret.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && (os.Args[1] == "serve" || os.Args[1] == "bench") {
		root := &cobra.Command{}
		root.AddCommand(leveret.Command("serve", ""), bench.Command())
		if root.Execute() != nil {
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func TestEachLoadStandsBesideAPeerOrItsPlainLoad(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("a broker's CPU can be read only on Linux")
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), []string{
		"--binary", self, "--first-port", fmt.Sprint(31100 + os.Getpid()%50*10), // below the ports that the system hands out
		"--load", "latency,websocket-latency,other-node-64k,jms-1", "--rounds", "2", "--duration", "50ms", "--warmup", "0",
		"--url", "peer=" + leverettest.Start(t).AMQPURL, "--lock", t.TempDir() + "/lock", "--json",
	}, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	results, err := report.ParseJSON(out.String())
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, l := range results.Loads {
		if rival := l.Rival(); rival != nil {
			got = append(got, fmt.Sprint(l.Name, " beside ", rival.Target, ", rounds: ", len(rival.Rounds)))
		} else {
			got = append(got, l.Name+" lacks "+l.Results[0].Lacks)
		}
	}
	if want := []string{
		"latency beside peer, rounds: 2", "websocket-latency beside our latency, rounds: 2",
		"other-node-64k beside our 64k, rounds: 2", "jms-1 lacks --jms-jars",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheJavaGeneratorsTableIsRead(t *testing.T) {
	const table = `load                     broker     messages/s   CPU us   CPU us, range rate/first  CPU/first   p50 us   p99 us
non-persistent:1         Leveret         80000      4.5         4.5-4.5       1.00       1.00      529     1180
non-persistent:1         ActiveMQ        40000     20.3       20.3-20.3       0.50       4.51     2710     5820
`
	got := &report.Load{Headline: report.Rate}
	if err := jmsLoads[0].read(table, got); err != nil {
		t.Fatal(err)
	}
	if ours := got.Results[0].Median; got.Rival().Ratio != 2 || ours[report.CPUPerMessage] != 4500 || ours[report.P99] != 1_180_000 {
		t.Errorf("got %v beside %+v", ours, got.Rival())
	}
	if err := jmsLoads[1].read(table, &report.Load{}); err == nil {
		t.Error("a table without the load was accepted")
	}
}
