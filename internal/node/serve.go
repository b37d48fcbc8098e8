package node

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

// Serve runs a node as the whole of this process, until SIGINT or SIGTERM.
func Serve(ctx context.Context, config Config) error {
	ctx, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer release()
	config.Logger = slog.New(slog.NewTextHandler(os.Stderr, nil))
	// One thread more than loops, even on one core, or a busy loop would keep the syncer waiting.
	config.Loops = cmp.Or(config.Loops, min(runtime.NumCPU(), runtime.GOMAXPROCS(0)))
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), config.Loops+1))
	n, err := Start(config)
	if err != nil {
		return err
	}
	<-ctx.Done()
	release() // a second signal ends the process at once
	config.Logger.Info("stopping")
	return n.Stop()
}
