package bench

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/leveretmq/leveret/bench/internal/load"
	"github.com/leveretmq/leveret/bench/internal/report"
)

// status shows progress once a second: in place on a terminal, or else line by line.
type status struct {
	out          io.Writer
	erase, after string
}

func newStatus(out io.Writer, quiet bool) status {
	if quiet {
		return status{out: io.Discard}
	}
	if file, ok := out.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return status{out: out, erase: "\r\x1b[K"}
		}
	}
	return status{out: out, after: "\n"}
}

func (s status) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(s.out, s.erase+format, args...) // progress is not worth failing a run for
}

// watch shows progress until the function that it returns is called.
func (s status) watch(label string, progress *load.Progress) (stop func()) {
	stopped := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		before, since := int64(0), time.Now()
		for {
			select {
			case <-stopped:
				s.printf("")
				return
			case <-ticker.C:
				phase, done := progress.Read()
				rate := float64(done-before) / time.Since(since).Seconds()
				before, since = done, time.Now()
				s.printf("  %s: %s, %s/s, %s so far%s", label, phase, report.Quantity(rate), report.Quantity(float64(done)), s.after)
			}
		}
	})
	return func() {
		close(stopped)
		watcher.Wait()
	}
}
