// Package ctl is the command line for a running node: rabbitmqctl, rabbitmq-diagnostics
// and rabbitmq-plugins. It is a client of the HTTP API, and holds no rules of its own.
//
// Invariants:
//   - Standard output and the exit status are rabbitmqctl's, which scripts read.
//   - A name stays on its line and in its column, whatever is in it.
//   - No command prompts, and none prints a password.
package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// verb is one command.
type verb struct {
	name string
	// args is the synopsis, and also says how many there may be: [<x>] is optional, and "..." repeats.
	args    string
	summary string
	// flags names those that it takes besides globalFlags.
	flags string
	run   func(*call) error
	// anyState is for a verb that does not need the broker running.
	anyState bool
}

type verbGroup struct {
	title string
	verbs []verb
}

func verbGroups() []verbGroup {
	return []verbGroup{
		{"Nodes", nodeVerbs}, {"Clusters", clusterVerbs}, {"Replicas", replicaVerbs},
		{"Settings", settingVerbs}, {"Health", healthVerbs}, {"Plugins", pluginVerbs}, {"Users", userVerbs},
		{"Permissions", permissionVerbs}, {"Virtual hosts and limits", vhostVerbs}, {"Policies and parameters", policyVerbs},
		{"Listings", listingVerbs}, {"Queues and messages", queueVerbs}, {"Connections", connectionVerbs}, {"Definitions", definitionVerbs},
		{"Shovels, federation and migration", bridgeVerbs}, {"Faults on demand", faultVerbs},
	}
}

// Terminal is a command's surroundings.
type Terminal struct {
	In       io.Reader
	Out, Err io.Writer
}

// call is one run of a verb.
type call struct {
	Terminal
	options
	verb verb
	args []string
	ctx  context.Context
	node *client
	// answered is set once a result has been printed.
	answered bool
	writeErr error
}

// Run runs a command line, and returns its exit status. Program is the name that it was called by.
func Run(program string, args []string, terminal Terminal) int {
	c := &call{Terminal: terminal, options: options{program: program}}
	err := c.parse(args)
	if err == nil && c.verb.run != nil {
		err = c.execute()
	}
	if err = errors.Join(err, c.writeErr); err == nil {
		return 0
	}
	return c.printError(err)
}

func (c *call) parse(args []string) error {
	flags := c.newFlags()
	if err := flags.Parse(args); errors.Is(err, pflag.ErrHelp) {
		c.help = true
	} else if err != nil {
		// The parser's text quotes the argument, which may be a password that starts with a dash.
		if slices.ContainsFunc(args, func(arg string) bool { return strings.HasSuffix(arg, "_password") || strings.HasSuffix(arg, "_user") }) {
			return usageError("invalid option; put -- before a password that starts with a dash")
		}
		return usageError("%s", plain(err.Error()))
	}
	words := flags.Args()
	if len(words) > 0 && words[0] == "help" {
		words = words[1:]
		c.help = true
	}
	if c.showVersion {
		words = []string{"version"}
	} else if len(words) > 0 && c.program == "rabbitmq-plugins" && words[0] != "version" {
		words = append([]string{"plugins"}, words...)
	}
	if len(words) == 0 {
		c.printHelp()
		if !c.help {
			return usageError("no command was given")
		}
		return nil
	}
	if len(words) > 1 && words[0] == "plugins" {
		words = append([]string{"plugins " + words[1]}, words[2:]...)
	}
	found, err := c.findVerb(words[0])
	if err != nil {
		return err
	}
	if c.help {
		c.printVerbHelp(found)
		return nil
	}
	c.verb = found
	c.args = words[1:]
	return errors.Join(c.checkFlags(), c.checkArgs())
}

func (c *call) findVerb(name string) (verb, error) {
	for _, group := range verbGroups() {
		if i := slices.IndexFunc(group.verbs, func(v verb) bool { return v.name == name }); i >= 0 {
			return group.verbs[i], nil
		}
	}
	if name == "eval" || name == "eval_file" {
		return verb{}, fail(exitUsage, "Leveret has no Erlang to evaluate. See '%s help' for what it can do.", c.program)
	}
	return verb{}, fail(exitUsage, "Command '%s' not found. See '%s help'.", strings.TrimPrefix(name, "plugins "), c.program)
}

func (c *call) checkArgs() error {
	words := strings.Fields(c.verb.args)
	required := slices.IndexFunc(append(words, "["), func(word string) bool { return word[0] == '[' })
	switch {
	case len(c.args) < required:
		return usageError("not enough arguments.")
	case len(c.args) > len(words) && !strings.Contains(c.verb.args, "..."):
		return usageError("too many arguments.")
	}
	return nil
}

func (c *call) execute() (err error) {
	c.node, err = newClient(&c.options)
	if err != nil {
		return err
	}
	defer c.node.transport.CloseIdleConnections()
	c.ctx = context.Background()
	if limit := c.timeLimit(); limit > 0 {
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeout(c.ctx, limit)
		defer cancel()
	}
	if !c.verb.anyState && c.node.local {
		if _, err := c.runningStatus(); err != nil {
			return err
		}
	}
	if err := c.verb.run(c); err != nil {
		return err
	}
	if !c.answered && c.formatter == formatJSON {
		c.printJSON(map[string]string{"node": c.node.name, "result": "ok"})
	}
	return nil
}

// timeLimit is zero for none. The defaults are rabbitmqctl's.
func (c *call) timeLimit() time.Duration {
	if c.given("timeout") {
		return time.Duration(min(c.timeout, 1e9) * float64(time.Second))
	}
	return map[string]time.Duration{
		"list_queues": time.Minute, "ping": time.Minute, "await_startup": 5 * time.Minute, "wait": 10 * time.Second,
		"await_online_nodes": 5 * time.Minute,
	}[c.verb.name]
}

// arg returns an optional argument, or "".
func (c *call) arg(i int) string {
	if i < len(c.args) {
		return c.args[i]
	}
	return ""
}

func (c *call) printHelp() {
	c.printf("Usage: %s [--node <node> | --url <url>] [--timeout <seconds>] [--quiet] <command> [<options>]", c.program)
	for _, group := range verbGroups() {
		if c.program == "rabbitmq-plugins" && group.title != "Plugins" {
			continue
		}
		c.println("")
		c.printf("%s:", group.title)
		for _, v := range group.verbs {
			c.printf("  %-30s %s", c.commandLine(v), v.summary)
		}
	}
	c.println("")
	c.printf("See '%s help <command>' for a command's arguments and options.", c.program)
}

func (c *call) printVerbHelp(v verb) {
	c.println("Usage: " + c.synopsis(v) + "\n\n" + v.summary + "\n\nOptions:\n" + c.flagHelp(v.flags+" "+globalFlags))
}

func (c *call) commandLine(v verb) string {
	if c.program == "rabbitmq-plugins" {
		return strings.TrimPrefix(v.name, "plugins ")
	}
	return v.name
}

func (c *call) synopsis(v verb) string {
	text := c.program + " " + c.commandLine(v)
	for _, name := range strings.Fields(v.flags) {
		text += fmt.Sprintf(" [--%s]", name)
	}
	return strings.TrimSpace(text + " " + v.args)
}
