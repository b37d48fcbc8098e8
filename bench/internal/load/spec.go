package load

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/leveretmq/leveret/bench/internal/check"
	"github.com/leveretmq/leveret/frame"
)

const (
	maxBodySize    = 128 << 20
	maxConnections = 10_000
	// maxEncoded bounds the memory that pre-encoded messages take.
	maxEncoded = 2 << 30
)

// Spec is the settings of a load. Each is explained by the flag of its name.
type Spec struct {
	Publishers  int               `json:"publishers,omitempty"`
	Consumers   int               `json:"consumers,omitempty"`
	Queues      int               `json:"queues,omitempty"`
	Size        int               `json:"size,omitempty"`
	Rate        int               `json:"rate,omitempty"`
	Window      int               `json:"window,omitempty"`
	Confirms    int               `json:"confirms,omitempty"`
	CommitEvery int               `json:"commit_every,omitempty"`
	Prefetch    int               `json:"prefetch,omitempty"`
	AckEvery    int               `json:"ack_every,omitempty"`
	Headers     int               `json:"headers,omitempty"`
	Priorities  int               `json:"priorities,omitempty"`
	Bindings    int               `json:"bindings,omitempty"`
	Groups      int               `json:"groups,omitempty"`
	Persistent  bool              `json:"persistent,omitempty"`
	Unbatched   bool              `json:"unbatched,omitempty"`
	QueueType   string            `json:"queue_type,omitempty"`
	QueueArgs   map[string]string `json:"queue_args,omitempty"`
	Duration    time.Duration     `json:"duration_ns,omitempty"`
	Warmup      time.Duration     `json:"warmup_ns,omitempty"`

	Count        int           `json:"count,omitempty"`
	Bytes        int           `json:"bytes,omitempty"`
	Queue        string        `json:"queue,omitempty"`
	Compressible bool          `json:"compressible,omitempty"`
	TTL          time.Duration `json:"ttl_ns,omitempty"`
	Delay        time.Duration `json:"delay_ns,omitempty"`
	Rest         time.Duration `json:"rest_ns,omitempty"`
}

// Validate says, in terms of flags, why the load cannot run.
func (l Load) Validate() error {
	s := l.Spec
	leastCount, leastTTL := 1, 0
	if l.Kind() == "drain" {
		leastCount = 0
	}
	if l.Kind() == "expiry" {
		leastTTL = 10
	}
	const year = 365 * 24 * 3600 * 1000
	for _, limit := range []struct {
		flag             string
		value, low, high int
		unit             string
	}{
		{"publishers", s.Publishers, 1, maxConnections, ""},
		{"consumers", s.Consumers, 1, maxConnections, ""},
		{"queues", s.Queues, 1, maxConnections, ""},
		{"size", s.Size, check.StampSize, maxBodySize, " bytes"},
		{"rate", s.Rate, 0, 1e9, ""},
		{"window", s.Window, 1, 1e8, ""},
		{"confirms", s.Confirms, 0, 1e8, ""},
		{"commit-every", s.CommitEvery, 1, 1e6, ""},
		{"prefetch", s.Prefetch, 0, 65535, ""},
		{"ack-every", s.AckEvery, 0, 1e8, ""},
		{"headers", s.Headers, 0, 100, ""},
		{"priorities", s.Priorities, 0, 255, ""},
		{"bindings", s.Bindings, 1, 100_000, ""},
		{"groups", s.Groups, s.Publishers, 1e6, ""},
		{"count", s.Count, leastCount, 1e9, ""},
		{"bytes", s.Bytes, s.Size, 1 << 44, ""},
		{"queue", len(s.Queue), 1, 240, " bytes long"},
		{"duration", int(s.Duration.Milliseconds()), 1, year, " ms"},
		{"warmup", int(s.Warmup.Milliseconds()), 0, year, " ms"},
		{"rest", int(s.Rest.Milliseconds()), 0, year, " ms"},
		{"ttl", int(s.TTL.Milliseconds()), leastTTL, year, " ms"},
		{"delay", int(s.Delay.Milliseconds()), 0, year, " ms"},
	} {
		if l.Takes(limit.flag) && (limit.value < limit.low || limit.value > limit.high) {
			return fmt.Errorf("--%s must be from %d to %d%s, not %d", limit.flag, limit.low, limit.high, limit.unit, limit.value)
		}
	}
	encoded := max(s.Publishers, s.Queues, 1) * (s.Priorities + 1) * s.Size
	if l.Takes("bindings") || l.Takes("groups") || strings.Contains(l.Kind(), "selectors") {
		encoded *= max(s.Bindings, s.Groups, s.Consumers)
	}
	if l.Kind() == "sparse" || l.Kind() == "tail" {
		encoded = keepOneIn * s.Size
	}
	switch {
	case s.Prefetch > 0 && s.AckEvery == 0:
		return errors.New("--prefetch limits only consumers that ack: set --ack-every, or --prefetch 0")
	case s.Prefetch > 0 && s.AckEvery > s.Prefetch:
		return fmt.Errorf("--ack-every %d exceeds --prefetch %d, so no ack would ever be sent", s.AckEvery, s.Prefetch)
	case s.Publishers*s.CommitEvery > s.Window:
		return errors.New("--publishers times --commit-every exceeds --window, so a transaction might never fill")
	case s.Queues*s.Consumers > maxConnections:
		return fmt.Errorf("--queues times --consumers must be at most %d", maxConnections)
	case encoded > maxEncoded:
		return fmt.Errorf("--size %d needs more than %d GiB of buffers in this load", s.Size, maxEncoded>>30)
	}
	return nil
}

// arguments returns the arguments with which queues are declared.
func (s Spec) arguments() frame.Table {
	var table frame.Table
	if s.QueueType != "" {
		table = table.With("x-queue-type", frame.String(s.QueueType))
	}
	if s.Priorities > 0 {
		table = table.With("x-max-priority", frame.Int32(int32(s.Priorities)))
	}
	for name, text := range s.QueueArgs {
		value := frame.String(text)
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			value = frame.Long(n)
		} else if text == "true" || text == "false" {
			value = frame.Bool(text == "true")
		}
		table = table.With(name, value)
	}
	return table.Sorted()
}
