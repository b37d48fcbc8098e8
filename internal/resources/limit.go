package resources

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Limit is an amount of memory or disk: Bytes if that is not zero, and else a Share of the machine's memory.
type Limit struct {
	Bytes int64
	Share float64
}

// The limits that apply where nothing else is set.
var (
	// DefaultMemory is RabbitMQ's.
	DefaultMemory = Limit{Share: 0.6}
	// DefaultDiskFree covers what can be written between two looks, the next segment of each log and a compaction.
	DefaultDiskFree = Limit{Bytes: 256 << 20}
)

// units are RabbitMQ's, in which a letter alone is a power of two.
var units = map[string]int64{
	"":  1,
	"k": 1 << 10, "ki": 1 << 10, "kib": 1 << 10, "kb": 1e3,
	"m": 1 << 20, "mi": 1 << 20, "mib": 1 << 20, "mb": 1e6,
	"g": 1 << 30, "gi": 1 << 30, "gib": 1 << 30, "gb": 1e9,
	"t": 1 << 40, "ti": 1 << 40, "tib": 1 << 40, "tb": 1e12,
}

// ParseLimit reads a size, such as "512MiB", "2GB" or "1000000", or a share, which has a decimal point and no unit.
func ParseLimit(text string) (Limit, error) {
	suffix := strings.TrimLeft(text, "0123456789.")
	digits := text[:len(text)-len(suffix)]
	number, err := strconv.ParseFloat(digits, 64)
	unit, known := units[strings.ToLower(suffix)]
	switch {
	case err != nil || !known || number*float64(unit) >= math.MaxInt64:
		return Limit{}, fmt.Errorf("%q is neither a size such as 512MiB nor a share of memory such as 0.6", text)
	case suffix == "" && strings.Contains(digits, "."):
		return Limit{Share: number}, nil
	}
	return Limit{Bytes: int64(number * float64(unit))}, nil
}

// String returns a text that ParseLimit reads back.
func (l Limit) String() string {
	switch {
	case l.Bytes == 0 && l.Share == math.Trunc(l.Share):
		return strconv.FormatFloat(l.Share, 'f', 1, 64)
	case l.Bytes == 0:
		return strconv.FormatFloat(l.Share, 'f', -1, 64)
	case l.Bytes%(1<<20) == 0:
		return strconv.FormatInt(l.Bytes>>20, 10) + "MiB"
	}
	return strconv.FormatInt(l.Bytes, 10)
}

// Set implements pflag.Value.
func (l *Limit) Set(text string) error {
	parsed, err := ParseLimit(text)
	if err == nil {
		*l = parsed
	}
	return err
}

// Type implements pflag.Value.
func (*Limit) Type() string { return "size" }

func (l Limit) of(total int64) int64 {
	if l.Bytes != 0 {
		return l.Bytes
	}
	return int64(min(l.Share*float64(total), 1<<62))
}
