package label

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/klog/v2"

	"mooring.dev/mooring/pkg/controller/label/labelrules"
)

const (
	// A change is applied once the folder has stayed the same for settleTime. A change that removes text waits
	// longer, because a file may be half saved, or the whole folder may be in the middle of being deleted.
	settleTime, removalSettleTime = 100 * time.Millisecond, 500 * time.Millisecond
	// pollPeriod catches what notifications miss: a replaced folder, a link's target, a network mount.
	pollPeriod = 2 * time.Second
)

// reloader passes on the rules of a folder whenever they change.
type reloader struct {
	dir   string
	apply func(*labelrules.Rules)

	// applied is in force. pending is not yet, and has been the same since pendingSince.
	applied, pending *labelrules.Folder
	pendingSince     time.Time
	// unstable is the folder as it was at unstableSince. It is used to find the files that keep changing.
	unstableSince time.Time
	unstable      *labelrules.Folder
	failing       bool
}

// Run returns when ctx ends.
func (r *reloader) Run(ctx context.Context) {
	watch, events, failures := func(string) error { return nil }, make(<-chan fsnotify.Event), make(<-chan error)
	if watcher, err := fsnotify.NewWatcher(); err != nil {
		klog.FromContext(ctx).Error(err, "Rules are only polled", "period", pollPeriod)
	} else {
		defer watcher.Close()
		watch, events, failures = watcher.Add, watcher.Events, watcher.Errors
	}
	timer, due := time.NewTimer(0), time.Now()
	readWithin := func(delay time.Duration) {
		if at := time.Now().Add(delay); due.IsZero() || at.Before(due) {
			due = at
			timer.Reset(delay)
		}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-events:
			readWithin(settleTime / 5)
		case err := <-failures:
			klog.FromContext(ctx).V(2).Info("Changes to the rules may have been missed", "err", err)
			readWithin(settleTime / 5)
		case <-timer.C:
			due = time.Time{}
			readWithin(r.reload(ctx, watch))
		}
	}
}

// reload returns how soon to read again.
func (r *reloader) reload(ctx context.Context, watch func(dir string) error) time.Duration {
	logger := klog.FromContext(ctx)
	folder, err := labelrules.Read(r.dir)
	if err != nil {
		if !r.failing {
			logger.Error(err, "The last rules that could be read stay in force")
		}
		r.failing, r.pending = true, nil
		folderReadable.Set(0)
		return pollPeriod
	}
	r.failing = false
	folderReadable.Set(1)
	for _, dir := range folder.Dirs {
		// The poll covers a folder that cannot be watched.
		_ = watch(dir)
	}
	if folder.Equal(r.applied) {
		r.pending = nil
		return pollPeriod
	}

	if r.pending == nil {
		r.unstable, r.unstableSince = folder, time.Now()
	}
	if !folder.Equal(r.pending) {
		r.pending, r.pendingSince = folder, time.Now()
	}
	settle := settleTime
	if r.applied == nil || folder.LostTextSince(r.applied) {
		settle = removalSettleTime
	}
	if left := settle - time.Since(r.pendingSince); left > 0 {
		// One file that keeps changing must not block changes to the others.
		if time.Since(r.unstableSince) > pollPeriod {
			r.publish(logger, folder.WithoutChangedFiles(r.unstable))
			r.unstable, r.unstableSince = folder, time.Now()
		}
		return left
	}
	r.pending = nil
	r.publish(logger, folder)
	return pollPeriod
}

func (r *reloader) publish(logger klog.Logger, folder *labelrules.Folder) {
	if folder.Equal(r.applied) {
		return
	}
	rules := folder.Parse()
	workingRules.Set(float64(rules.Len()))
	ruleErrors.Reset()
	for _, problem := range rules.Problems {
		logger.Error(nil, "A rule is bad, and its label is left as it is", "file", problem.File, "line", problem.Line, "problem", problem.Message)
		ruleErrors.WithLabelValues(strings.ToValidUTF8(problem.File, "?"), strconv.Itoa(problem.Line)).Set(1)
	}
	logger.Info("Loaded the rules", "dir", r.dir, "rules", rules.Len(), "bad", len(rules.Problems))
	r.applied = folder
	r.apply(rules)
}
