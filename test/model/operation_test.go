package model

import (
	"fmt"
	"strings"
)

// An operation is something that a client does on a channel.
type operation interface {
	// predict applies it to the model, and returns the reply code that closes
	// the channel, or 0.
	predict(*channel) int
	// perform does it on a real channel.
	perform(*session) error
}

type step struct {
	channel   int
	operation operation
}

func (s step) String() string {
	return strings.Replace(fmt.Sprintf("channel %d: %T%+[2]v", s.channel, s.operation), "model.", "", 1)
}

const unlimited = -1

type (
	declareExchange struct {
		name, kind, alternate string
		internal              bool
	}
	deleteExchange struct {
		name     string
		ifUnused bool
	}
	declareQueue struct {
		name                  string
		maxLength, maxBytes   int
		overflow              string
		maxPriority           uint8
		deadLetters           bool
		deadExchange, deadKey string
		zeroTTL, singleActive bool
	}
	deleteQueue struct {
		name              string
		ifUnused, ifEmpty bool
	}
	purge  struct{ queue string }
	bind   binding
	unbind binding

	publish struct {
		body, exchange, key, expiration   string
		cc, bcc                           []string
		priority                          uint8
		mandatory, persistent, forgedUser bool
	}
	get struct {
		queue string
		noAck bool
	}
	drain   struct{ queue string }
	qos     struct{ prefetch int }
	consume struct {
		queue, tag       string
		priority         int
		noAck, exclusive bool
	}
	cancel struct{ tag string }
	settle struct {
		how      outcome
		tag      uint64
		multiple bool
		asReject bool // basic.reject in place of a single basic.nack
	}
	recoverAll    struct{}
	confirmSelect struct{}
	txSelect      struct{}
	txCommit      struct{}
	txRollback    struct{}
	closeChannel  struct{}
)
