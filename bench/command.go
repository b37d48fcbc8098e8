// Package bench is the command `leveret bench`: a load generator for any AMQP
// 0-9-1 broker, which checks what it receives and compares brokers side by side.
package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/leveretmq/leveret/bench/internal/load"
	"github.com/leveretmq/leveret/bench/internal/relay"
)

const relayCommand = "relay"

// Command returns the bench command.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure and compare AMQP brokers",
		Long:  longHelp(),
		Example: `  leveret bench --load small,durable
  leveret bench --publishers 4 --size 512 --rate 50000 --persistent --confirms 100
  leveret bench --scenario shop.yaml --html report.html --baseline last.json
  leveret bench --load all --rounds 5 --chart speed.svg \
    --url leveret=amqp://localhost:5672 --url rabbitmq=amqp://localhost:5673`,
		SilenceUsage: true,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // not quoted, since it may be a URL with a password
				return errors.New("bench takes no arguments: name brokers with --url and loads with --load")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := o.comparison(cmd)
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			context.AfterFunc(ctx, stop) // a second signal skips the cleaning up
			return c.run(ctx)
		},
	}
	o.register(cmd.Flags())
	_ = cmd.RegisterFlagCompletionFunc("load", completeLoads) // it fails only for a flag that does not exist
	cmd.AddCommand(&cobra.Command{
		Use:    relayCommand,
		Short:  "Serve the bare copy until standard input ends",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return relay.Serve(cmd.InOrStdin(), cmd.OutOrStdout())
		},
	})
	return cmd
}

func completeLoads(*cobra.Command, []string, string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	for _, l := range load.Catalog() {
		names = append(names, cobra.CompletionWithDesc(l.Name, l.Summary))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func longHelp() string {
	var help strings.Builder
	help.WriteString(`Runs loads against one or more AMQP 0-9-1 brokers, checks that every message
arrives once and in order, and reports rates and latencies. Flags that shape a
load override its own settings.

Loads (the groups core, realistic, shapes, tls and features start at small,
unbatched, steady-50k, tls-small and tx-1; all is core and realistic):`)
	for _, l := range load.Catalog() {
		_, _ = fmt.Fprintf(&help, "\n  %-20s %s", l.Name, l.Summary)
	}
	return help.String()
}
