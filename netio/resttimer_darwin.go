package netio

import "time"

// restTimer does not exist here, so no socket rests.
type restTimer struct{}

func newRestTimer(*Loop, TaskFunc) *restTimer { return nil }

func (*restTimer) set(time.Duration) {}
func (*restTimer) close()            {}
