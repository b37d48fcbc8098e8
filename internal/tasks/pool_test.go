package tasks

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// The bubble also fails the test if a goroutine outlives Close.
func TestAPoolRunsAllTasksAtOnceAndKeepsFewGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool()
		defer p.Close()
		for range 2 {
			var running atomic.Int32
			finish := make(chan struct{})
			for range 3 * maxIdle {
				p.Go(func() {
					running.Add(1)
					<-finish
				})
			}
			synctest.Wait()
			if running.Load() != 3*maxIdle || p.idle.Load() != 0 {
				t.Errorf("%d tasks run, beside %d idle goroutines", running.Load(), p.idle.Load())
			}
			close(finish)
			synctest.Wait()
			if p.idle.Load() != maxIdle {
				t.Errorf("%d goroutines are kept", p.idle.Load())
			}
		}
	})
}
