// Package api tests the management HTTP API from outside.
//
// The scripts in testdata also run against RabbitMQ, which is how their expected answers are known to be right:
//
//	LEVERET_TEST_HTTP_URL=http://127.0.0.1:15672 LEVERET_TEST_URL=amqp://guest:guest@127.0.0.1:5672/ go test ./test/api -run Scripts
package api
