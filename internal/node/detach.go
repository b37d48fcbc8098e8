package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/control"
)

// detachTimeout is how long Detach watches for a failed start. A long recovery goes on without it.
const detachTimeout = 10 * time.Second

// Detach runs this program with args in a session of its own, with all its output in the log file.
// Settings are what the new process will load.
func Detach(settings *config.Config, args []string) error {
	path := settings.Log.File
	if path == "" {
		path = filepath.Join(settings.DataDir, "log", settings.Name()+".log")
	}
	logFile, err := openLogFile(path)
	if err != nil {
		return err
	}
	defer func() { _ = logFile.Close() }()
	logged, err := logFile.Seek(0, io.SeekEnd)
	program, lookupErr := os.Executable()
	if err = errors.Join(err, lookupErr); err != nil {
		return err
	}
	if !filepath.IsAbs(path) {
		path, _ = filepath.Abs(path) // without a working directory the open would have failed
	}
	child := &exec.Cmd{Path: program, Args: append(args, "--log-file", path), Stderr: logFile, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	child.Env = append(os.Environ(), detachedVariable+"=1")
	if err := child.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = child.Wait() // the outcome is in ProcessState
		close(exited)
	}()
	for deadline := time.Now().Add(detachTimeout); time.Now().Before(deadline) && !isRunning(settings.Name(), child.Process.Pid); {
		select {
		case <-exited:
			text, _ := os.ReadFile(path) // without it the error still names the file
			return fmt.Errorf("the broker did not start (%s); %s says:\n%s", child.ProcessState, path, bytes.TrimSpace(text[min(int(logged), len(text)):]))
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

// detachedVariable tells a process that its standard error is its log file already.
const detachedVariable = "LEVERET_DETACHED"

func isRunning(name string, pid int) bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	status, err := control.AskStatus(ctx, name)
	return err == nil && status.PID == pid && status.State == control.Running
}
