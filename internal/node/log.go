package node

import (
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/leveretmq/leveret/internal/config"
)

// logOutput is where a process's log goes: a file, standard error, or both.
type logOutput struct {
	settings config.Log
	level    slog.LevelVar

	mu   sync.Mutex
	file *os.File
}

func openLogOutput(settings config.Log) (*logOutput, error) {
	j := &logOutput{settings: settings}
	j.level.Set(settings.Level)
	return j, j.reopen()
}

func (j *logOutput) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: &j.level}
	if j.settings.JSON {
		return slog.New(slog.NewJSONHandler(j, options))
	}
	return slog.New(slog.NewTextHandler(j, options))
}

// reopen lets go of a file that has been rotated. If it fails, the log goes on in the old one.
func (j *logOutput) reopen() error {
	if j.settings.File == "" {
		return nil
	}
	file, err := openLogFile(j.settings.File)
	if err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.file != nil {
		_ = j.file.Close() // nothing is buffered
	}
	j.file = file
	return nil
}

func openLogFile(path string) (*os.File, error) {
	_ = os.MkdirAll(filepath.Dir(path), 0o700) // if this fails, so does the open
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return nil, fmt.Errorf("cannot open the log file: %w", err)
	}
	return file, nil
}

func (j *logOutput) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.file == nil:
		return os.Stderr.Write(line)
	case j.settings.Console:
		return io.MultiWriter(j.file, os.Stderr).Write(line)
	}
	return j.file.Write(line)
}

func httpErrorLog(logger *slog.Logger) *log.Logger {
	return slog.NewLogLogger(logger.Handler(), slog.LevelWarn)
}
