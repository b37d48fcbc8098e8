// Leveret is a message broker that replaces RabbitMQ with no change to the clients.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/leveretmq/leveret/bench"
	"github.com/leveretmq/leveret/internal/check"
	"github.com/leveretmq/leveret/internal/ctl"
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
	switch name {
	case "rabbitmq-server":
		return node.RabbitMQServer(name, args)
	case "rabbitmqctl", "rabbitmq-diagnostics", "rabbitmq-plugins", "rabbitmq-queues":
		return ctlCommand(name, name)
	}
	root := node.Command("leveret", "A message broker for RabbitMQ's clients. With no command, it serves.")
	root.AddCommand(node.Command("serve", "Run the broker"), ctlCommand("ctl", "leveret ctl"), migrateCommand(), bench.Command(), check.Command(), versionCommand())
	return root
}

// ctlCommand leaves the parsing to ctl, whose flags and exit statuses are rabbitmqctl's.
func ctlCommand(use, program string) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: "Manage a running broker, as rabbitmqctl does", DisableFlagParsing: true,
		Run: func(_ *cobra.Command, args []string) {
			os.Exit(ctl.Run(program, args, ctl.Terminal{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
		},
		ValidArgsFunction: func(_ *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return ctl.Complete(program, args, typed), cobra.ShellCompDirectiveDefault
		},
	}
}

// migrateCommand is ctl's verb, since it reaches the node in the same ways.
func migrateCommand() *cobra.Command {
	return &cobra.Command{
		Use: "migrate", Short: "Bring over a running RabbitMQ's definitions and queued messages", DisableFlagParsing: true,
		Run: func(command *cobra.Command, args []string) {
			ctlCommand("", "leveret").Run(command, append([]string{"migrate"}, args...))
		},
	}
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version and the commit", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(command.OutOrStdout(), "leveret", version.Long())
			return err
		},
	}
}
