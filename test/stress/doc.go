// Package stress tests the broker through real connections when something is
// short: memory, disk space, descriptors, a disk's or a consumer's attention.
//
//	go test -race ./test/stress -run TestChurn -duration 10m -timeout 20m -v
package stress
