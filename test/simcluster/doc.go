// Package simcluster tests clusters of whole brokers that run inside the test process, in virtual
// time. Their clients are real ones. The harness is test/internal/simcluster.
package simcluster
