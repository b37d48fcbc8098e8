// Package version says which release this is.
package version

import (
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"
)

// RabbitMQ is the release whose behaviour we follow, and which we tell clients that we are.
const RabbitMQ = "4.2.0"

// String returns the module's version, which the Go tool derives from the tag or commit that it built.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// Long adds the commit, if the Go tool recorded it, and the platform.
func Long() string {
	text := String()
	if info, ok := debug.ReadBuildInfo(); ok {
		if id := commit(info); id != "" {
			text += ", commit " + id
		}
	}
	return fmt.Sprintf("%s, %s %s/%s", text, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func commit(info *debug.BuildInfo) string {
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			return setting.Value
		}
	}
	// go install builds from an archive, and only the version of an untagged commit names it.
	if match := regexp.MustCompile(`\d{14}-([0-9a-f]{12})$`).FindStringSubmatch(info.Main.Version); match != nil {
		return match[1]
	}
	return ""
}
