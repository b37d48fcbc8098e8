package ctl

import (
	"math"
	"slices"

	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/control"
)

var settingVerbs = []verb{
	{name: "set_vm_memory_high_watermark", args: "<fraction|absolute> [<size>]", summary: "Set the memory use at which publishers are blocked", run: setMemoryLimit},
	{name: "set_disk_free_limit", args: "<size|mem_relative> [<fraction>]", summary: "Set the free disk space at which publishers are blocked", run: setDiskLimit},
	{name: "set_log_level", args: "<level>", summary: "Set the least level to log", anyState: true, run: func(c *call) error {
		if _, err := config.ParseLevel(c.args[0]); err != nil {
			return badArgument("%v", err)
		}
		c.announce(`Setting log level to "%s" ...`, c.args[0])
		return c.tell(control.RouteLogLevel, control.Request{LogLevel: c.args[0]})
	}},
	{name: "reload", summary: "Reread the TLS certificates and reopen the log file, as SIGHUP does", anyState: true, run: func(c *call) error {
		c.announce("Reloading the certificates and the log file of node %s ...", c.node.name)
		return c.tell(control.RouteReload, control.Request{})
	}},
	{name: "rotate_logs", summary: "The same as reload", anyState: true, run: func(c *call) error {
		c.announce("Rotating logs for node %s ...", c.node.name)
		return c.tell(control.RouteReload, control.Request{})
	}},
	{name: "set_cluster_name", args: "<name>", summary: "Set the name that clients and the console show", run: func(c *call) error {
		c.announce("Setting cluster name to %s ...", c.args[0])
		return c.put(object{"name": c.args[0]}, "cluster-name")
	}},
	{name: "list_feature_flags", args: itemArgs, summary: "List RabbitMQ's feature flags, which are all enabled",
		run: listing{"feature-flags", "Listing feature flags ...", "name state stability provided_by desc doc_url", "name state"}.everywhere},
	{name: "enable_feature_flag", args: "<name|all>", summary: "Succeed for a flag that is enabled", run: enableFeatureFlag},
}

func setMemoryLimit(c *call) error {
	limit, err := config.ParseShare(c.args[0], 1)
	shown := c.args[0]
	if c.args[0] == "absolute" {
		limit, err = config.ParseSize(c.arg(1))
		shown = c.arg(1) + " bytes"
	} else if len(c.args) > 1 {
		return usageError("too many arguments.")
	}
	if err != nil {
		return badArgument("%v", err)
	}
	c.announce("Setting memory threshold on %s to %s ...", c.node.name, shown)
	return c.tell(control.RouteLimits, control.Request{MemoryLimit: limit.String()})
}

func setDiskLimit(c *call) error {
	limit, err := config.ParseSize(c.args[0])
	shown := c.args[0] + " bytes"
	if c.args[0] == "mem_relative" {
		limit, err = config.ParseShare(c.arg(1), math.MaxInt16)
		shown = c.arg(1) + " times the total RAM"
	} else if len(c.args) > 1 {
		return usageError("too many arguments.")
	}
	if err != nil {
		return badArgument("%v", err)
	}
	c.announce("Setting disk free limit on %s to %s ...", c.node.name, shown)
	return c.tell(control.RouteLimits, control.Request{DiskFreeLimit: limit.String()})
}

func enableFeatureFlag(c *call) error {
	name := c.args[0]
	if name == "all" {
		c.announce("Enabling all feature flags ...")
		return nil
	}
	c.announce(`Enabling feature flag "%s" ...`, name)
	flags, err := c.list("feature-flags")
	if err == nil && !slices.ContainsFunc(flags, func(flag object) bool { return flag["name"] == name && flag["state"] == "enabled" }) {
		return fail(exitUsage, "The feature flag %s is not supported by node %s", name, c.node.name)
	}
	return err
}
