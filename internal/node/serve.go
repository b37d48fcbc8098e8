package node

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/control"
	"github.com/leveretmq/leveret/internal/resources"
)

// Serve runs a node as the whole of this process, until SIGINT, SIGTERM or `ctl stop`.
func Serve(settings *config.Config) error {
	interrupt, stopWatching := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stopWatching()
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	// One thread more than loops, even on one core, or a busy loop would keep the syncer waiting.
	// More would make Go's sweeper spin while it waits for a thread that has no core.
	settings.Loops = cmp.Or(settings.Loops, min(runtime.NumCPU(), runtime.GOMAXPROCS(0)))
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), settings.Loops+1))

	if os.Getenv(detachedVariable) != "" {
		settings.Log.Console = false
	}
	journal, err := openLogOutput(settings.Log)
	if err != nil {
		return err
	}
	n, err := Start(Options{
		Config: settings, Logger: journal.logger(), SocketDir: control.Dir(), logOutput: journal, interrupt: interrupt,
		mayBusyPoll: func() bool { return !resources.HasCPUQuota() }, // polling would use up a quota that work then lacks
	})
	if err != nil {
		if settings.Log.File != "" {
			journal.logger().Error("cannot start", "error", err)
		}
		return err
	}
	n.tellSystemd()
	for {
		select {
		case <-hangUp:
			_ = n.reload() // it logs what failed
			continue
		case <-n.ending.Done():
		}
		stopWatching() // another signal ends the process at once
		n.log.Info("stopping")
		return n.Stop()
	}
}

// reload reopens the log file and rereads the certificates.
func (n *Node) reload() (err error) {
	if n.config.logOutput != nil {
		err = n.config.logOutput.reopen()
	}
	for _, l := range n.openListeners() {
		if l.certificate != nil {
			err = errors.Join(err, l.certificate.reload())
		}
	}
	if err != nil {
		n.log.Error("cannot reload; the old files stay in use", "error", err)
	} else {
		n.log.Info("reloaded the certificates and reopened the log")
	}
	return err
}
