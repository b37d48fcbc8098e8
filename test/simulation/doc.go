// Package simulation runs the real broker, store and catalog on a simulated
// disk, with the clock and every background step in the hands of one seeded
// goroutine. A run is a series of lives, each of which ends in a power loss, a
// kill or a clean stop. After each, a copy of the disk is drained and compared
// with what clients were promised.
//
//	go test ./test/simulation -run TestSimulation -losses 10000 -v
//	go test ./test/simulation -run TestSimulation -seed N
package simulation
