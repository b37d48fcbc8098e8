package broker

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

var errDefaultExchange = amqperr.Errorf(frame.AccessRefused, "operation not permitted on the default exchange")
