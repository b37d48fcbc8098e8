// Package model tests a broker against a small in-memory model of RabbitMQ's
// classic queues. A seed yields a sequence of operations and the model's
// prediction for each: replies, errors, deliveries, returns, confirms and the
// counts of every queue. The broker must match them all.
//
//	go test ./test/model                       a quick sample
//	go test ./test/model -sequences 1000       seeds 1 to 1000
//	go test ./test/model -seed 7 -sequences 1  one sequence again
//
// With LEVERET_TEST_URL set, the same sequences run against that broker, which
// is how the model itself is checked against RabbitMQ.
//
// Invariants:
//   - A sequence depends on its seed alone. The model has no I/O and no clock.
//   - A sequence holds no race. RabbitMQ's queues run concurrently, so each
//     operation is tried under several schedules and kept only if they all agree.
package model
