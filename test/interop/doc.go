// Package interop runs programs written against real RabbitMQ clients and
// frameworks, in Java, Python and JavaScript, against the broker. Its tests
// need the interop build tag; README.md lists the clients and the tools.
//
// Invariants:
//   - Every client is installed at a pinned version, and nothing is written
//     into the source tree.
//   - Every program holds its own assertions, finds the broker at $AMQP_URL,
//     and passes on RabbitMQ too.
package interop
