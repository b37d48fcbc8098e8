package ctl

import (
	"math"

	"github.com/spf13/pflag"

	"github.com/leveretmq/leveret/internal/faults"
)

var faultVerbs = []verb{
	{
		name: "set_fault", args: "<name> <kind>", summary: "Start a fault, on a node with --faults: delay, nack, redeliver, drop or alarm",
		flags: "global queue share seed count duration delay every resource", run: setFault,
	},
	{name: "clear_fault", args: "[<name>]", summary: "End a fault", flags: "all", run: clearFault},
	{name: "list_faults", summary: "List the faults of all virtual hosts, and how often each has hit", run: func(c *call) error {
		c.announce("Listing faults ...")
		return c.printAll("name kind vhost queue share seed count duration_ms delay_ms every_ms resource chances hits", "faults")
	}},
}

func addFaultFlags(f *pflag.FlagSet) {
	f.String("queue", "", "only this queue")
	f.Float64("share", 1, "the chance of a hit, above 0 and at most 1")
	f.Int64("seed", 0, "decides which chances hit")
	f.Duration("duration", 0, "end after this `time`, such as 30s")
	f.Duration("delay", 0, "hold back confirms for this `time`, such as 200ms")
	f.Duration("every", 0, "drop again each `time`, such as 5s")
	f.String("resource", "", "what the alarm is for: memory (the default) or disk")
}

func setFault(c *call) error {
	spec := faults.Spec{Kind: faults.Kind(c.args[1]), VHost: c.vhost, Queue: c.text("queue"), Count: int64(c.number("count")), Resource: c.text("resource")}
	if c.on("global") && c.given("vhost") {
		return usageError("give --global or --vhost, not both.")
	} else if c.on("global") {
		spec.VHost = ""
	}
	// Each was parsed as its type.
	spec.Share, _ = c.flags.GetFloat64("share")
	spec.Seed, _ = c.flags.GetInt64("seed")
	for name, field := range map[string]*faults.Millis{"duration": &spec.Duration, "delay": &spec.Delay, "every": &spec.Every} {
		span, _ := c.flags.GetDuration(name)
		*field = faults.InMillis(span)
	}
	if math.IsNaN(spec.Share) || math.IsInf(spec.Share, 0) { // JSON has no word for them
		return usageError("--share must be a number.")
	}
	c.announce(`Setting fault "%s" ...`, c.args[0])
	return ifMissing(c.put(spec, "faults", c.args[0]), noVHost(exitData, c.vhost))
}

func clearFault(c *call) error {
	if c.on("all") == (len(c.args) > 0) {
		return usageError("give the name of a fault, or --all.")
	}
	if c.on("all") {
		c.announce("Clearing all faults ...")
		return c.remove("faults")
	}
	c.announce(`Clearing fault "%s" ...`, c.args[0])
	return ifMissing(c.remove("faults", c.args[0]), fail(exitData, "There is no fault '%s'", c.args[0]))
}
