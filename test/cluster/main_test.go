// Package cluster_test runs clusters of real processes.
package cluster_test

import (
	"testing"

	"github.com/leveretmq/leveret/test/internal/process"
)

func TestMain(m *testing.M) { process.Main(m) }
