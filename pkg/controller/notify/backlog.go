package notify

import (
	"slices"
	"sync"
)

// maxBacklog bounds the memory that a dead receiver costs.
const maxBacklog = 500

// batch is what one post says.
type batch struct {
	Cluster string   `json:"cluster,omitempty"`
	Notices []notice `json:"notices"`
	// Dropped counts the notices for which there was no room.
	Dropped int `json:"dropped,omitempty"`
}

// backlog has the notices that are not delivered yet, the oldest first.
type backlog struct {
	mu      sync.Mutex
	waiting batch
}

func (b *backlog) add(n notice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting.Notices = append(b.waiting.Notices, n)
	b.trim()
}

func (b *backlog) take() batch {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.waiting
	b.waiting = batch{}
	return taken
}

// putBack takes a batch that could not be delivered.
func (b *backlog) putBack(failed batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = batch{Notices: slices.Concat(failed.Notices, b.waiting.Notices), Dropped: failed.Dropped + b.waiting.Dropped}
	b.trim()
}

func (b *backlog) trim() {
	for w := &b.waiting; len(w.Notices) > maxBacklog; w.Dropped++ {
		i := max(0, slices.IndexFunc(w.Notices, func(n notice) bool { return !n.urgent() }))
		w.Notices = slices.Delete(w.Notices, i, i+1)
	}
}
