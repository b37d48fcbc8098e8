// Package target connects a black-box test to the broker under test: the one
// at $LEVERET_TEST_URL, or else a Leveret started inside the test process.
//
// Every helper fails the test instead of returning an error, waits at most
// Patience, and releases what it made when the test ends.
package target

import (
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leveretmq/leveret/leverettest"
)

// URLVariable names the environment variable that points the tests at a
// running broker.
const URLVariable = "LEVERET_TEST_URL"

// Patience bounds every wait. Only a failing test waits this long.
const Patience = 20 * time.Second

// started maps the name of a running test to the URL of the broker it owns.
var started sync.Map

// URL returns the AMQP URL of the broker under test. A subtest shares the
// broker of its nearest ancestor that called URL, and otherwise gets its own.
func URL(t testing.TB) string {
	t.Helper()
	if url := os.Getenv(URLVariable); url != "" {
		return url
	}
	for name := t.Name(); name != ""; name = name[:max(0, strings.LastIndex(name, "/"))] {
		if url, ok := started.Load(name); ok {
			return url.(string)
		}
	}
	url := leverettest.Start(t).AMQPURL
	started.Store(t.Name(), url)
	t.Cleanup(func() { started.Delete(t.Name()) })
	return url
}

// IsLeveret reports whether the broker under test is Leveret. Both it and
// RabbitMQ give "RabbitMQ" as their product, so the mark is leveret_version.
func IsLeveret(t testing.TB) bool {
	t.Helper()
	if os.Getenv(URLVariable) == "" {
		return true
	}
	_, ok := Dial(t).Properties["leveret_version"]
	return ok
}

// Differs marks a test of a documented difference from RabbitMQ. It skips the
// test, giving the reason, on any broker but Leveret.
func Differs(t testing.TB, reason string) {
	t.Helper()
	if !IsLeveret(t) {
		t.Skipf("differs from RabbitMQ on purpose: %s", reason)
	}
}

// Eventually polls until holds returns true. what completes "waiting for".
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// Receive returns the next value from c, which must not close first.
func Receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	var zero T
	select {
	case v, ok := <-c:
		if !ok {
			t.Fatalf("closed while waiting for a %T", zero)
		}
		return v
	case <-time.After(Patience):
		t.Fatalf("timed out waiting for a %T", zero)
		return zero
	}
}

// Must fails the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
