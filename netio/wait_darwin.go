package netio

import "time"

// readiness does not exist here, so gnet does all the waiting and no read is deferred.
type readiness struct{}

func readinessOf(polledSocket) *readiness { return nil }

func (*readiness) await(time.Duration) bool { return true }

func acknowledgeNow(int) {}
