package catalog

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/leveretmq/leveret/segment"
)

// Inspect is Open that changes nothing: the result is in memory only.
func Inspect(dir segment.FS) (*Catalog, error) {
	found, err := readDirState(dir)
	if err == nil && found.best() == nil {
		err = errors.Join(found.problems()...)
	}
	if err != nil {
		return nil, fmt.Errorf("read catalog: %w", err)
	}
	return &Catalog{logger: slog.New(slog.DiscardHandler), state: found.best().replay()}, nil
}
