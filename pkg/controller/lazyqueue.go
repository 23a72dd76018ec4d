package controller

import (
	"time"

	"k8s.io/client-go/util/workqueue"
)

// lazyQueue makes its workqueue on first use. A workqueue starts goroutines that only ShutDown
// ends, and a standby builds its controllers but may never run them.
type lazyQueue[Key comparable] func() workqueue.TypedRateLimitingInterface[Key]

func (q lazyQueue[Key]) Add(key Key)                           { q().Add(key) }
func (q lazyQueue[Key]) AddAfter(key Key, delay time.Duration) { q().AddAfter(key, delay) }
func (q lazyQueue[Key]) AddRateLimited(key Key)                { q().AddRateLimited(key) }
func (q lazyQueue[Key]) Get() (key Key, shutDown bool)         { return q().Get() }
func (q lazyQueue[Key]) Done(key Key)                          { q().Done(key) }
func (q lazyQueue[Key]) Forget(key Key)                        { q().Forget(key) }
func (q lazyQueue[Key]) NumRequeues(key Key) int               { return q().NumRequeues(key) }
func (q lazyQueue[Key]) Len() int                              { return q().Len() }
func (q lazyQueue[Key]) ShutDown()                             { q().ShutDown() }
func (q lazyQueue[Key]) ShutDownWithDrain()                    { q().ShutDownWithDrain() }
func (q lazyQueue[Key]) ShuttingDown() bool                    { return q().ShuttingDown() }
