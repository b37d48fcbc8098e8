// Compare starts Leveret, runs the loads of `leveret bench` and those of JMS on it
// and on its peers, and prints each beside the fastest peer, the worst ratio first.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

// options holds the flags.
type options struct {
	loads                   []string
	urls, pids, otherNodes  []string
	rounds                  int
	duration, warmup        time.Duration
	binary, tlsCert, tlsKey string
	firstPort               int
	jmsJars, jmsSource      string
	brokerCPU, generatorCPU string
	lock                    string
	json                    bool
}

func parseFlags(args []string) (*options, error) {
	var o options
	f := pflag.NewFlagSet("compare", pflag.ExitOnError)
	f.SortFlags = false
	f.StringSliceVar(&o.loads, "load", []string{"core", "shapes", "tls", "features", jmsGroup}, "the `loads` and groups to run")
	f.StringArrayVar(&o.urls, "url", nil, "an interface of a peer, as `NAME=URL`; tcp:// is OpenWire")
	f.StringArrayVar(&o.pids, "pid", nil, "a peer's process, as `NAME=PID`")
	f.StringArrayVar(&o.otherNodes, "other-node", nil, "another node of a peer's cluster, as `NAME=URL`")
	f.IntVar(&o.rounds, "rounds", 1, "how often to run each load on each broker")
	f.DurationVar(&o.duration, "duration", 2*time.Second, "how long to measure")
	f.DurationVar(&o.warmup, "warmup", time.Second, "how long to run before measuring")
	f.StringVar(&o.binary, "binary", "./leveret", "the `program` that serves and generates")
	f.StringVar(&o.tlsCert, "tls-cert", "", "Leveret's certificate `file` for 127.0.0.1, which the tls loads need")
	f.StringVar(&o.tlsKey, "tls-key", "", "the `file` of its key")
	f.IntVar(&o.firstPort, "first-port", 31000, "the first of the `port`s that Leveret's nodes take, nine at most")
	f.StringVar(&o.jmsJars, "jms-jars", "", "the `directory` with the jars of activemq-client 6, which the jms loads need")
	f.StringVar(&o.jmsSource, "jms-source", "test/interop/jms/load/Load.java", "the `file` of the JMS generator")
	f.StringVar(&o.brokerCPU, "broker-cpu", "", "pin Leveret to these `cores`, with taskset")
	f.StringVar(&o.generatorCPU, "generator-cpu", "", "pin the generators to these `cores`")
	f.StringVar(&o.lock, "lock", "", "hold this `file`'s flock during each round of each load, to share a machine")
	f.BoolVar(&o.json, "json", false, "print JSON, with every broker and round, instead of the table")
	_ = f.Parse(args) // which exits at a mistake
	switch {
	case f.NArg() > 0:
		return nil, errors.New("compare takes no arguments: name peers with --url and loads with --load")
	case o.rounds < 1:
		return nil, errors.New("--rounds must be at least 1")
	}
	return &o, nil
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	o, err := parseFlags(args)
	if err != nil {
		return err
	}
	jobs, err := o.jobs()
	if err != nil {
		return err
	}
	own, err := startNodes(ctx, o)
	if err != nil {
		return err
	}
	defer own.stop()
	c := comparison{options: o, own: own, progress: progress}
	results, err := c.measure(ctx, jobs)
	write := results.WriteRanking
	if o.json {
		write = results.WriteJSON
	}
	return errors.Join(err, write(out))
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}
