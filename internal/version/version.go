// Package version says which release this is.
package version

import "runtime/debug"

// RabbitMQ is the release whose behaviour we follow, and which we tell clients that we are.
const RabbitMQ = "4.2.0"

// String returns the module's version, which the Go tool derives from the tag or commit that it built.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
