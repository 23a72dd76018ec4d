// Package allocator cuts blocks out of address ranges, so that no two overlap.
// It knows nothing of Kubernetes. Allocating takes the same time however many
// blocks are in use, and memory grows only with their number.
package allocator

import (
	"math"
	"net/netip"
	"slices"
	"sync"
)

// maxFreed is how many freed blocks are remembered, so as to be reused last.
const maxFreed = 4096

// Range is one masked prefix for each family, cut into blocks with HostBits host bits.
type Range struct {
	Prefixes []netip.Prefix
	HostBits int
}

func (r Range) blockLength(p netip.Prefix) int { return p.Addr().BitLen() - r.HostBits }

// Allocator holds the blocks of all ranges in one structure, since ranges may overlap.
// The zero value is empty, and it is safe for concurrent use.
type Allocator[Owner comparable] struct {
	mu       sync.Mutex
	owned    map[Owner][]netip.Prefix
	reserved []netip.Prefix
	// freed are the blocks lately released, oldest first.
	freed []netip.Prefix

	// unavailable is owned and reserved; used is owned and freed; avoided is all three.
	unavailable, used, avoided trie
}

// Allocate returns the owner's blocks. If it has none, it gets one in each of
// the range's families, or none at all and false.
func (a *Allocator[Owner]) Allocate(owner Owner, r Range) ([]netip.Prefix, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if blocks, ok := a.owned[owner]; ok {
		return blocks, true
	}
	for _, p := range r.Prefixes {
		if int(a.unavailable.find(p).gap(p.Bits())) > r.blockLength(p) {
			return nil, false
		}
	}
	blocks := make([]netip.Prefix, len(r.Prefixes))
	for i, p := range r.Prefixes {
		blocks[i] = a.choose(p, r.blockLength(p))
	}
	a.take(owner, blocks)
	return blocks, true
}

// choose picks a free block; the caller has checked that there is one. Routes to a freed block may linger.
// So it prefers, in this order: a block above all that are known to have been used,
// a gap with no known use, and the block that was freed longest ago.
func (a *Allocator[Owner]) choose(p netip.Prefix, length int) netip.Prefix {
	if block, ok := a.avoided.firstGap(p, length, a.used.last(p)); ok {
		return block
	}
	for {
		if block, ok := a.avoided.firstGap(p, length, netip.Addr{}); ok {
			return block
		}
		a.forgetFreed(slices.IndexFunc(a.freed, p.Overlaps))
	}
}

// Occupy records blocks that the owner already has, even outside every range.
// It returns true if they are new and overlap another owner's blocks or a reserved range.
func (a *Allocator[Owner]) Occupy(owner Owner, blocks []netip.Prefix) (clash bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if slices.Equal(a.owned[owner], blocks) {
		return false
	}
	a.drop(owner)
	clash = slices.ContainsFunc(blocks, func(block netip.Prefix) bool { return a.unavailable.find(block) != nil })
	a.take(owner, blocks)
	return clash
}

// Release frees the owner's blocks, and reports whether it had any.
func (a *Allocator[Owner]) Release(owner Owner) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	blocks := a.drop(owner)
	for _, block := range blocks {
		a.freed = append(a.freed, block)
		a.used.insert(block)
		a.avoided.insert(block)
	}
	for len(a.freed) > maxFreed {
		a.forgetFreed(0)
	}
	return len(blocks) > 0
}

// Cancel frees blocks that were never used. Unlike Release, it lets them be given out again right away.
func (a *Allocator[Owner]) Cancel(owner Owner) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.drop(owner)) > 0
}

// Blocks returns the owner's blocks.
func (a *Allocator[Owner]) Blocks(owner Owner) []netip.Prefix {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.owned[owner]
}

// Reserve replaces the masked prefixes that are never handed out.
func (a *Allocator[Owner]) Reserve(prefixes []netip.Prefix) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range a.reserved {
		a.unavailable.remove(p)
		a.avoided.remove(p)
	}
	a.reserved = prefixes
	for _, p := range a.reserved {
		a.unavailable.insert(p)
		a.avoided.insert(p)
	}
}

// Usage counts one family's blocks in a range. The counts can pass 2^64.
type Usage struct {
	Prefix      netip.Prefix
	Used, Total float64
	// Full is exact, where Used and Total may be rounded.
	Full bool
}

// Usage counts, for each family, the blocks that overlap an owner's or a reserved range.
func (a *Allocator[Owner]) Usage(r Range) []Usage {
	a.mu.Lock()
	defer a.mu.Unlock()
	usage := make([]Usage, len(r.Prefixes))
	for i, p := range r.Prefixes {
		length := r.blockLength(p)
		usage[i] = Usage{p, a.unavailable.covered(p, length), math.Ldexp(1, length-p.Bits()), int(a.unavailable.find(p).gap(p.Bits())) > length}
	}
	return usage
}

func (a *Allocator[Owner]) take(owner Owner, blocks []netip.Prefix) {
	if a.owned == nil {
		a.owned = map[Owner][]netip.Prefix{}
	}
	a.owned[owner] = blocks
	for _, block := range blocks {
		a.unavailable.insert(block)
		a.used.insert(block)
		a.avoided.insert(block)
	}
}

func (a *Allocator[Owner]) drop(owner Owner) []netip.Prefix {
	blocks := a.owned[owner]
	delete(a.owned, owner)
	for _, block := range blocks {
		a.unavailable.remove(block)
		a.used.remove(block)
		a.avoided.remove(block)
	}
	return blocks
}

func (a *Allocator[Owner]) forgetFreed(i int) {
	a.used.remove(a.freed[i])
	a.avoided.remove(a.freed[i])
	a.freed = slices.Delete(a.freed, i, i+1)
}
