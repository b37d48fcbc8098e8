package bridge

import (
	"testing"
	"time"
)

func TestAnOfferThatLeavesCopiesIsRepeatedEverMoreRarely(t *testing.T) {
	for _, c := range []struct {
		last, fullFor time.Duration
		copied        bool
		want          time.Duration
	}{
		{0, 0, true, firstRetry},
		{time.Second, 5 * time.Second, true, time.Second},
		{time.Second, 15 * time.Second, true, 1500 * time.Millisecond},
		{time.Minute, time.Hour, true, time.Minute},
		{time.Minute, time.Hour, false, time.Second},
	} {
		if got := nextRetry(c.last, c.fullFor, c.copied); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
