// Leveret is a message broker that replaces RabbitMQ with no change to the clients.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/leveretmq/leveret/bench"
	"github.com/leveretmq/leveret/internal/check"
	"github.com/leveretmq/leveret/internal/node"
	"github.com/leveretmq/leveret/internal/version"
)

func main() {
	if command(filepath.Base(os.Args[0]), os.Args[1:]).Execute() != nil {
		os.Exit(1)
	}
}

// command returns the program that the binary is under a name.
func command(name string, args []string) *cobra.Command {
	if name == "rabbitmq-server" {
		return node.RabbitMQServer(name, args)
	}
	root := node.Command("leveret", "A message broker for RabbitMQ's clients. With no command, it serves.")
	root.AddCommand(node.Command("serve", "Run the broker"), bench.Command(), check.Command(), versionCommand())
	return root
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
