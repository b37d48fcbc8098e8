// Package frame encodes and decodes AMQP 0-9-1, with RabbitMQ's errata and
// extensions. It does no I/O and keeps no state.
//
// Invariants:
//   - Decoding works in place. Every []byte, Table and Value that it yields
//     borrows the input, and has no spare capacity through which an append
//     could overwrite that input. Strings are copies.
//   - Encoding appends to the caller's buffer and allocates only to grow it.
//   - No input causes a panic, and decoding takes time linear in its size.
//   - After a Decode fails, the fields of its receiver mean nothing.
package frame

//go:generate go run ./internal/generate
