// Package fuzz holds a native Go fuzz target for each parser of untrusted bytes.
//
// A plain go test runs the seeds, which the targets build themselves. To search
// for new inputs, name one target:
//
//	go test ./fuzz -run '^$' -fuzz '^FuzzFrames$' -fuzztime 1m
package fuzz
