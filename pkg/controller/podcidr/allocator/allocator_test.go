package allocator

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

func rangeOf(hostBits int, cidrs ...string) Range {
	r := Range{HostBits: hostBits}
	for _, cidr := range cidrs {
		r.Prefixes = append(r.Prefixes, netip.MustParsePrefix(cidr))
	}
	return r
}

func expect(t *testing.T, a *Allocator[string], owner string, r Range, want string) {
	t.Helper()
	if blocks, _ := a.Allocate(owner, r); fmt.Sprint(blocks) != want {
		t.Errorf("%s got %v, want %s", owner, blocks, want)
	}
}

func TestFreedBlocksComeLastAndOldestFirst(t *testing.T) {
	a, r := &Allocator[string]{}, rangeOf(8, "10.0.0.0/22")
	a.Occupy("found", rangeOf(0, "10.0.1.0/24").Prefixes)
	expect(t, a, "a", r, "[10.0.2.0/24]")
	expect(t, a, "a", r, "[10.0.2.0/24]")
	a.Release("a")
	a.Release("found")
	for i, want := range []string{"[10.0.3.0/24]", "[10.0.0.0/24]", "[10.0.2.0/24]", "[10.0.1.0/24]", "[]"} {
		expect(t, a, fmt.Sprint(i), r, want)
	}
}

func TestBothFamiliesOrNeither(t *testing.T) {
	a, dual := &Allocator[string]{}, rangeOf(8, "10.0.0.0/16", "2001:db8::/120")
	expect(t, a, "a", dual, "[10.0.0.0/24 2001:db8::/120]")
	expect(t, a, "b", dual, "[]")
	expect(t, a, "b", rangeOf(8, "10.0.0.0/16"), "[10.0.1.0/24]")
}

func TestEdgesOfTheAddressSpace(t *testing.T) {
	a := &Allocator[string]{}
	expect(t, a, "top", rangeOf(4, "255.255.255.240/28"), "[255.255.255.240/28]")
	expect(t, a, "bottom", rangeOf(4, "0.0.0.0/0"), "[0.0.0.0/28]")
	expect(t, a, "all", rangeOf(128, "::/0"), "[::/0]")
	expect(t, a, "none", rangeOf(4, "2001:db8::/32"), "[]")
}

func size(v *vertex) int {
	if v == nil {
		return 0
	}
	return 1 + size(v.children[0]) + size(v.children[1])
}

func TestMemoryFollowsTheBlocksInAHugeRange(t *testing.T) {
	a, r := &Allocator[int]{}, rangeOf(64, "2001:db8::/32")
	for i := range 3 * maxFreed {
		a.Allocate(i, r)
		a.Release(i - 100)
	}
	if got := fmt.Sprint(a.Blocks(3*maxFreed-1), a.Usage(r)[0].Used, a.Usage(r)[0].Total); got != "[2001:db8:0:2fff::/64] 100 4.294967296e+09" {
		t.Errorf("got %s", got)
	}
	if vertices := size(a.avoided.v6); vertices > 2*(maxFreed+100)+128 {
		t.Errorf("the trie has %d vertices", vertices)
	}
}

// model does the allocator's job by trying every block against every other.
type model struct {
	owned                      map[int][]netip.Prefix
	reserved, freed, exhausted []netip.Prefix
}

func overlaps(block netip.Prefix, others []netip.Prefix) bool {
	return slices.ContainsFunc(others, block.Overlaps)
}

func (m *model) taken() []netip.Prefix {
	return slices.Concat(append(slices.Collect(maps.Values(m.owned)), m.reserved)...)
}

func blocksOf(p netip.Prefix, hostBits int) (blocks []netip.Prefix) {
	for at := p.Addr(); p.Contains(at); {
		blocks = append(blocks, netip.PrefixFrom(at, at.BitLen()-hostBits))
		for range 1 << hostBits {
			at = at.Next()
		}
	}
	return blocks
}

func (m *model) free(p netip.Prefix, hostBits int) []netip.Prefix {
	taken := m.taken()
	return slices.DeleteFunc(blocksOf(p, hostBits), func(block netip.Prefix) bool { return overlaps(block, taken) })
}

func TestAgainstANaiveModel(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		prefix := func(family int, hostBits int) netip.Prefix {
			offset := random.IntN(1024)
			at := netip.MustParseAddr(fmt.Sprintf("10.0.%d.%d", offset/256, offset%256))
			if family == 1 {
				at = netip.MustParseAddr(fmt.Sprintf("2001:db8::%x", offset))
			}
			return netip.PrefixFrom(at, at.BitLen()-hostBits).Masked()
		}
		ranges := make([]Range, 4)
		for i := range ranges {
			ranges[i].HostBits = 4 + random.IntN(3)
			for _, family := range [][]int{{0}, {1}, {0, 1}}[random.IntN(3)] {
				ranges[i].Prefixes = append(ranges[i].Prefixes, prefix(family, ranges[i].HostBits+random.IntN(5)))
			}
		}
		a, m := &Allocator[int]{}, &model{owned: map[int][]netip.Prefix{}}
		for step := range 200 {
			owner := random.IntN(30)
			var err error
			switch random.IntN(12) {
			case 0:
				m.reserved = []netip.Prefix{prefix(0, random.IntN(9)), prefix(1, random.IntN(9))}
				a.Reserve(m.reserved)
			case 1:
				blocks, before := []netip.Prefix{prefix(random.IntN(2), random.IntN(8))}, m.owned[owner]
				delete(m.owned, owner)
				if clash := a.Occupy(owner, blocks); clash != (overlaps(blocks[0], m.taken()) && !slices.Equal(before, blocks)) {
					err = fmt.Errorf("occupying %v: clash is %t", blocks, clash)
				}
				m.owned[owner] = blocks
			case 2:
				a.Cancel(owner)
				delete(m.owned, owner)
			case 3, 4, 5:
				a.Release(owner)
				m.freed = append(m.freed, m.owned[owner]...)
				delete(m.owned, owner)
			default:
				err = m.checkAllocate(a, owner, ranges[random.IntN(len(ranges))])
			}
			if err != nil {
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
		}
	}
}

func (m *model) checkAllocate(a *Allocator[int], owner int, r Range) error {
	usage := a.Usage(r)
	blocks, ok := a.Allocate(owner, r)
	if had, has := m.owned[owner]; has {
		if !slices.Equal(blocks, had) {
			return fmt.Errorf("a repeat gave %v, not %v", blocks, had)
		}
		return nil
	}
	possible := true
	for i, p := range r.Prefixes {
		free := m.free(p, r.HostBits)
		fresh := slices.DeleteFunc(slices.Clone(free), func(block netip.Prefix) bool { return overlaps(block, m.freed) })
		possible = possible && len(free) > 0
		switch {
		case int(usage[i].Total-usage[i].Used) != len(free) || usage[i].Full != (len(free) == 0):
			return fmt.Errorf("the usage is %+v, with %d blocks free", usage[i], len(free))
		case ok && !slices.Contains(free, blocks[i]):
			return fmt.Errorf("%v is not among the free %v", blocks[i], free)
		case ok && len(fresh) > 0 && !slices.Contains(fresh, blocks[i]) && !m.everExhausted(p):
			return fmt.Errorf("%v is reused before %v", blocks[i], fresh)
		case ok && len(fresh) == 0:
			m.exhausted = append(m.exhausted, p)
		}
	}
	if ok != possible {
		return fmt.Errorf("allocating from %v gave %t", r, ok)
	}
	if ok {
		m.owned[owner] = blocks
	}
	return nil
}

// everExhausted is true where the allocator has had to forget freed blocks in order to reuse them.
func (m *model) everExhausted(p netip.Prefix) bool { return overlaps(p, m.exhausted) }

// BenchmarkAllocate shows that the cost does not grow with the blocks that are taken.
func BenchmarkAllocate(b *testing.B) {
	for _, taken := range []int{100, 10_000, 1_000_000} {
		b.Run(fmt.Sprint(taken, "-taken"), func(b *testing.B) {
			a, r := &Allocator[int]{}, rangeOf(64, "2001:db8::/32")
			for i := range taken {
				a.Allocate(i, r)
			}
			for b.Loop() {
				a.Allocate(-1, r)
				a.Cancel(-1)
			}
		})
	}
}
