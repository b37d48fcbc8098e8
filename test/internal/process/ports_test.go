package process

import "testing"

func TestAPortIsGivenOutOnceAndNeverByTheKernel(t *testing.T) {
	const firstEphemeral = "32768"
	given := map[string]bool{}
	for range 80 { // enough that a choice by chance alone would repeat
		for _, port := range FreePorts(t) {
			if given[port] || port >= firstEphemeral {
				t.Fatalf("port %s can be taken by another socket", port)
			}
			given[port] = true
		}
	}
}
