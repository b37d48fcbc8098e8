//go:build !linux

package relay

import (
	"errors"
	"os/exec"
)

func startPinned(*exec.Cmd, int) error { return errors.New("pinning to a core needs Linux") }
