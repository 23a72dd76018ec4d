package controller

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// A failed sync is tried again after a delay that doubles between these bounds.
const (
	minRetryDelay = 20 * time.Millisecond
	maxRetryDelay = 15 * time.Second
)

// Queue is a rate-limited workqueue with the workers that sync its keys.
type Queue[Key comparable] struct {
	workqueue.TypedRateLimitingInterface[Key]
	name    string
	workers int
	sync    func(context.Context, Key) error
}

// NewQueue returns a queue. Its name labels its metrics and logs.
func NewQueue[Key comparable](env *Env, name string, workers int, syncKey func(context.Context, Key) error) *Queue[Key] {
	queue := workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[Key](minRetryDelay, maxRetryDelay),
		workqueue.TypedRateLimitingQueueConfig[Key]{Name: name})
	env.queues = append(env.queues, queue)
	return &Queue[Key]{TypedRateLimitingInterface: queue, name: name, workers: workers, sync: syncKey}
}

// Run syncs keys until ctx ends, and returns when the last worker has.
func (q *Queue[Key]) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for range q.workers {
		workers.Go(func() {
			for q.work(ctx) {
			}
		})
	}
	<-ctx.Done()
	q.ShutDown()
	workers.Wait()
}

func (q *Queue[Key]) work(ctx context.Context) (more bool) {
	key, shutDown := q.Get()
	if shutDown {
		return false
	}
	defer q.Done(key)
	if ctx.Err() != nil {
		return false
	}

	err := q.sync(ctx, key)
	switch {
	case err == nil:
		q.Forget(key)
	case ctx.Err() != nil:
	case apierrors.IsConflict(err):
		klog.FromContext(ctx).V(4).Info("An object changed during its sync", "queue", q.name, "key", key)
		q.AddRateLimited(key)
	default:
		klog.FromContext(ctx).Error(err, "Sync failed and will be retried", "queue", q.name, "key", key)
		q.AddRateLimited(key)
	}
	return true
}

// Job is a queue of one key, for work on a controller's whole state.
type Job struct{ queue *Queue[struct{}] }

// NewJob returns a job that runs when it is asked to, never twice at once.
func NewJob(env *Env, name string, run func(context.Context) error) *Job {
	return &Job{NewQueue(env, name, 1, func(ctx context.Context, _ struct{}) error { return run(ctx) })}
}

// Now asks for a run.
func (j *Job) Now() { j.After(0) }

// After asks for a run within the delay.
func (j *Job) After(delay time.Duration) { j.queue.AddAfter(struct{}{}, delay) }

// Run serves the requests until ctx ends.
func (j *Job) Run(ctx context.Context) { j.queue.Run(ctx) }

// Run runs queues and jobs until ctx ends and all have stopped.
func Run(ctx context.Context, loops ...interface{ Run(context.Context) }) {
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop.Run(ctx) })
	}
	running.Wait()
}

// Prepare repeats a step that must precede a controller's work until it
// succeeds. It returns false if ctx ended first.
func Prepare(ctx context.Context, step func(context.Context) error) bool {
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := step(ctx)
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot start yet")
		}
		return err == nil, nil
	}) == nil
}
