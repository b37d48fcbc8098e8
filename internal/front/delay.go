package front

import (
	"fmt"
	"strconv"
)

// MaxDelay is the longest delay or time to live, in milliseconds: ten years.
const MaxDelay = 10 * 365 * 24 * 60 * 60 * 1000

// DelayHeader is how ActiveMQ's clients ask for a delay.
const DelayHeader = "AMQ_SCHEDULED_DELAY"

// ParseDelay reads a DelayHeader.
func ParseDelay(text []byte) (int64, error) {
	delay, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil || delay < 0 || delay > MaxDelay {
		return 0, fmt.Errorf("%s must be a whole number of milliseconds from 0 to %d", DelayHeader, int64(MaxDelay))
	}
	return delay, nil
}

// IsRepeatHeader reports whether a header is one by which ActiveMQ's scheduler repeats a message.
func IsRepeatHeader(name []byte) bool {
	switch string(name) {
	case "AMQ_SCHEDULED_PERIOD", "AMQ_SCHEDULED_REPEAT", "AMQ_SCHEDULED_CRON":
		return true
	}
	return false
}

// CheckRepeat refuses such a header, unless its value asks for nothing.
func CheckRepeat(name, value []byte) error {
	if len(value) == 0 || string(value) == "0" {
		return nil
	}
	return fmt.Errorf("%s is not supported by this broker; %s is", name, DelayHeader)
}
