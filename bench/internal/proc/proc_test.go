package proc

import (
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	const stat = "42 (a) b (c) S 1 42 42 0 -1 4194560 100 0 0 0 150 25 7 7 20 0 9 0"
	const status = "Name:\tx\nVmRSS:\t9000 kB\nRssAnon:\t    2048 kB\nRssFile:\t6952 kB\n"
	want := Usage{CPU: 1750 * time.Millisecond, Memory: 2 << 20}
	if got, err := parse(stat, status); got != want || err != nil {
		t.Errorf("got %+v, %v, want %+v", got, err, want)
	}
	if _, err := parse(stat, "Name:\tx\nState:\tZ (zombie)\n"); err == nil {
		t.Error("a process with no memory was accepted")
	}
	if _, err := parse("42 (a) S", status); err == nil {
		t.Error("a short stat was accepted")
	}
}
