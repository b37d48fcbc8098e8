package api

import (
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/leveretmq/leveret/test/internal/target"
)

func startWithQueues(b *testing.B, count int) client {
	c := start(b)
	entries := make([]string, count)
	for i := range entries {
		entries[i] = fmt.Sprintf(`{"name":"orders.region-%d.%d","arguments":{"x-dead-letter-exchange":"dead"}}`, i%7, i)
	}
	c.must("POST definitions/%2F", `{"queues":[`+strings.Join(entries, ",")+`],"policies":[{"name":"p","pattern":"","definition":{"max-length":1000}}]}`)
	return c
}

func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	target.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

// poll also reports the CPU time of a request, the client's included, which a busy machine does not inflate.
func poll(b *testing.B, c client, path string) {
	c.must("GET "+path, "")
	before := cpuSeconds(b)
	for b.Loop() {
		response := c.open("GET "+path, "")
		size, err := io.Copy(io.Discard, response.Body)
		target.Must(b, err)
		target.Must(b, response.Body.Close())
		b.SetBytes(size)
	}
	b.ReportMetric((cpuSeconds(b)-before)/float64(b.N)*1000, "cpu-ms/op")
}

// At one request a second, 10 cpu-ms/op is 1% of a core.
func BenchmarkListAllOf10000Queues(b *testing.B) {
	c := startWithQueues(b, 10_000)
	b.Run("unused", func(b *testing.B) { poll(b, c, "queues") })
	c.must("POST definitions/%2F", func() string {
		bindings := make([]string, 10_000)
		for i := range bindings {
			bindings[i] = fmt.Sprintf(`{"source":"amq.fanout","destination":"orders.region-%d.%d","destination_type":"queue"}`, i%7, i)
		}
		return `{"bindings":[` + strings.Join(bindings, ",") + `]}`
	}())
	c.must("POST exchanges/%2F/amq.fanout/publish", `{"routing_key":"","payload":"m","payload_encoding":"string","properties":{}}`)
	b.Run("with-messages", func(b *testing.B) { poll(b, c, "queues") })
}

func BenchmarkPageOf100000Queues(b *testing.B) {
	c := startWithQueues(b, 100_000)
	for _, tc := range [][2]string{
		{"by-name", "page=500"}, {"sorted-by-name", "page=500&sort=name"}, {"sorted-by-depth", "page=1&sort=messages_ready&sort_reverse=true"},
		{"sorted-by-rate", "page=1&sort=message_stats.publish_details.rate"}, {"sorted-by-consumers", "page=1&sort=consumers"},
		{"filtered", "page=1&name=region-3"}, {"filtered-by-pattern", "page=1&use_regex=true&name=%5Eorders.*-3"},
	} {
		b.Run(tc[0], func(b *testing.B) { poll(b, c, "queues?page_size=100&"+tc[1]) })
	}
}
