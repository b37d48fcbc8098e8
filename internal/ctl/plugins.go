package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/control"
	"github.com/leveretmq/leveret/internal/version"
)

const switchFlags = "all online offline data-dir"

var pluginVerbs = []verb{
	{name: "plugins list", args: "[<pattern>]", summary: "List the built-in plugins", flags: "enabled implicitly-enabled minimal data-dir", anyState: true, run: listPlugins},
	{name: "plugins enable", args: "[<plugin>...]", summary: "Turn features on, and remember it", flags: switchFlags, anyState: true,
		run: func(c *call) error { return c.switchPlugins(true, "Enabling", "enabled", "started") }},
	{name: "plugins disable", args: "[<plugin>...]", summary: "Turn features off, and remember it", flags: switchFlags, anyState: true,
		run: func(c *call) error { return c.switchPlugins(false, "Disabling", "disabled", "stopped") }},
	{name: "plugins is_enabled", args: "<plugin> [<plugin>...]", summary: "Check that plugins are enabled", flags: "online offline data-dir", anyState: true, run: checkPlugins},
}

// pluginView is a node's plugins. If it is not running they are those in dataDir.
type pluginView struct {
	enabled config.Plugins
	running []string
	dataDir string
}

func (c *call) viewPlugins() (view pluginView, err error) {
	status, err := c.status()
	if !errors.Is(err, control.ErrNotRunning) || c.on("online") {
		return pluginView{enabled: status.Plugins, running: status.ActivePlugins}, err
	}
	settings, dataDir, err := c.offlineSettings()
	view.dataDir = dataDir
	if err == nil {
		view.enabled, err = settings.ReadPlugins(dataDir)
	}
	return view, err
}

// offlineSettings returns what rabbitmq-server would start the node with.
func (c *call) offlineSettings() (settings *config.Config, dataDir string, err error) {
	environment := append(os.Environ(), "RABBITMQ_NODENAME="+c.node.name)
	if settings, err = config.Load(config.Sources{Environment: environment, AsRabbitMQ: true}); err != nil {
		return nil, "", err
	}
	if c.text("data-dir") == "" && os.Geteuid() == 0 && settings.MissesService() {
		return nil, "", fail(exitUnavailable, "%s is not running, and its plugins are in the service's data directory. Start the service and try again, or edit /etc/rabbitmq/enabled_plugins.", c.node.name)
	}
	return settings, cmp.Or(c.text("data-dir"), settings.DataDir), nil
}

func listPlugins(c *call) error {
	source := cmp.Or(c.arg(0), ".*")
	pattern, err := regexp.Compile(source)
	if err != nil {
		return badArgument("%v", err)
	}
	view, err := c.viewPlugins()
	if err != nil {
		return err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(view.enabled)), func(name string) bool {
		return !pattern.MatchString(name) || !view.enabled[name] && (c.on("enabled") || c.on("implicitly-enabled"))
	})
	if c.formatter == formatJSON {
		plugins := []object{}
		for _, name := range names {
			state := map[bool]string{true: "enabled", false: "not_enabled"}[view.enabled[name]]
			plugins = append(plugins, object{"name": name, "version": version.RabbitMQ, "enabled": state, "running": slices.Contains(view.running, name)})
		}
		c.printJSON(object{"format": "normal", "status": map[bool]string{true: "running", false: "node_down"}[view.dataDir == ""], "plugins": plugins})
		return nil
	}
	c.announce(`Listing plugins with pattern "%s" ...`, source)
	if !c.on("minimal") {
		c.announce(" Configured: E = explicitly enabled; e = implicitly enabled")
		c.announce(" | Status: * = running on %s", c.node.name)
		c.announce(" |/")
	}
	mark := func(so bool, sign string) string { return map[bool]string{true: sign, false: " "}[so] }
	for _, name := range names {
		if c.on("minimal") {
			c.printf("%s", name)
		} else {
			c.printf("[%s%s] %-34s %s", mark(view.enabled[name], "E"), mark(slices.Contains(view.running, name), "*"), name, version.RabbitMQ)
		}
	}
	return nil
}

func (c *call) switchPlugins(on bool, doing, done, effect string) error {
	if c.on("all") == (len(c.args) > 0) {
		return usageError("name plugins, or give --all.")
	}
	view, err := c.viewPlugins()
	if err != nil {
		return err
	}
	names := c.args
	if c.on("all") {
		names = slices.DeleteFunc(slices.Sorted(maps.Keys(view.enabled)), func(name string) bool { return config.CheckPlugin(name, on) != nil })
	}
	c.announce("%s plugins on node %s:", doing, c.node.name)
	changes, after := map[string]bool{}, maps.Clone(view.enabled)
	for _, name := range names {
		c.announce("%s", name)
		err = cmp.Or(err, config.CheckPlugin(name, on))
		changes[name], after[name] = on, on
	}
	if err != nil {
		return err
	}
	if view.dataDir != "" {
		_, _ = fmt.Fprintln(c.Err, sprintf("%s is not running. Changing the data directory %s", c.node.name, view.dataDir))
		err = config.RecordPlugins(view.dataDir, changes)
	} else {
		err = c.tell(control.RoutePlugins, control.Request{Plugins: changes, Later: c.on("offline")})
	}
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(changes)), func(name string) bool { return view.enabled[name] == on })
	switch {
	case err != nil:
	case c.formatter == formatJSON:
		c.printJSON(object{"set": after.Enabled(), done: changed})
	default:
		c.reportPlugins(after.Enabled(), changed, done, effect, view.dataDir != "" || c.on("offline"))
	}
	return err
}

func (c *call) reportPlugins(enabled, changed []string, done, effect string, later bool) {
	c.println("The following plugins have been configured:\n  " + strings.Join(enabled, "\n  "))
	c.printf("Applying plugin configuration to %s...", c.node.name)
	if len(changed) == 0 {
		c.println("Plugin configuration unchanged.")
		return
	}
	c.println("The following plugins have been " + done + ":\n  " + strings.Join(changed, "\n  ") + "\n")
	if later {
		c.printf("set %d plugins.", len(enabled))
		c.println("Offline change; changes will take effect at broker restart.")
	} else {
		c.printf("%s %d plugins.", effect, len(changed))
	}
}

func checkPlugins(c *call) error {
	names := strings.Join(c.args, ", ")
	question, answer := "Asking node %s if plugin %s is enabled...", "Plugin %s is enabled on node %s"
	if len(c.args) > 1 {
		question, answer = "Asking node %s if plugins %s are enabled...", "Plugins %s are enabled on node %s"
	}
	c.announce(question, c.node.name, names)
	view, err := c.viewPlugins()
	if err != nil {
		return err
	}
	for _, name := range c.args {
		if !view.enabled[name] {
			return fail(exitUnavailable, "Plugin %s is not enabled on node %s. Enabled plugins: %s", name, c.node.name, strings.Join(view.enabled.Enabled(), ", "))
		}
	}
	c.say(answer, names, c.node.name)
	return nil
}
