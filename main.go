// Leveret is a message broker that replaces RabbitMQ with no change to the clients.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/leveretmq/leveret/bench"
	"github.com/leveretmq/leveret/internal/node"
	"github.com/leveretmq/leveret/internal/version"
)

func main() {
	root := serveCommand("leveret", "A message broker for RabbitMQ's clients. With no command, it serves.")
	root.SilenceUsage = true
	root.AddCommand(serveCommand("serve", "Run the broker"), bench.Command(), versionCommand())
	if root.Execute() != nil {
		os.Exit(1)
	}
}

func serveCommand(name, summary string) *cobra.Command {
	config := node.DefaultConfig()
	command := &cobra.Command{
		Use: name, Short: summary, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return node.Serve(command.Context(), config) },
	}
	config.AddFlags(command.Flags())
	return command
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(command.OutOrStdout(), "leveret", version.String())
			return err
		},
	}
}
