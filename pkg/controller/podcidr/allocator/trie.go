package allocator

import (
	"math"
	"net/netip"
)

// trie is a multiset of prefixes of both families, which may nest. Each
// operation but covered takes at most a few steps for each bit of an address.
type trie struct{ v4, v6 *vertex }

// vertex stands for a prefix. It exists only while the trie has that prefix or one within it.
type vertex struct {
	children [2]*vertex
	count    int32
	// widestGap is the length of the shortest prefix within this one that overlaps no member.
	widestGap uint8
}

const noGap = math.MaxUint8

func (t *trie) root(p netip.Prefix) **vertex {
	if p.Addr().Is4() {
		return &t.v4
	}
	return &t.v6
}

func (t *trie) insert(p netip.Prefix) { *t.root(p) = (*t.root(p)).add(p, 0, 1) }

// remove takes out a prefix that was inserted.
func (t *trie) remove(p netip.Prefix) { *t.root(p) = (*t.root(p)).add(p, 0, -1) }

func (v *vertex) add(p netip.Prefix, depth int, delta int32) *vertex {
	if v == nil {
		v = &vertex{}
	}
	if depth == p.Bits() {
		v.count += delta
	} else {
		side := bit(p.Addr(), depth)
		v.children[side] = v.children[side].add(p, depth+1, delta)
	}
	switch {
	case v.count > 0:
		v.widestGap = noGap
	case v.children == [2]*vertex{}:
		return nil
	default:
		v.widestGap = min(v.children[0].gap(depth+1), v.children[1].gap(depth+1))
	}
	return v
}

func (v *vertex) gap(depth int) uint8 {
	if v == nil {
		return uint8(depth)
	}
	return v.widestGap
}

// find returns the vertex of p, or of a member that contains p; nil if no member overlaps p.
func (t *trie) find(p netip.Prefix) *vertex {
	v := *t.root(p)
	for depth := 0; v != nil && v.count == 0 && depth < p.Bits(); depth++ {
		v = v.children[bit(p.Addr(), depth)]
	}
	return v
}

// last returns the highest address in p that a member has, or the zero Addr.
func (t *trie) last(p netip.Prefix) netip.Addr {
	v := t.find(p)
	if v == nil {
		return netip.Addr{}
	}
	for v.count == 0 {
		side := 1
		if v.children[side] == nil {
			side = 0
		}
		v, p = v.children[side], half(p, side)
	}
	return lastAddr(p)
}

// firstGap returns the lowest prefix of that length in p which overlaps no
// member and begins after the given address; the zero Addr rules out none.
func (t *trie) firstGap(p netip.Prefix, length int, after netip.Addr) (netip.Prefix, bool) {
	return t.find(p).firstGap(p, length, after)
}

func (v *vertex) firstGap(p netip.Prefix, length int, after netip.Addr) (netip.Prefix, bool) {
	switch {
	case int(v.gap(p.Bits())) > length, p.Addr().Compare(after) <= 0 && !p.Contains(after):
		return netip.Prefix{}, false
	case p.Bits() == length:
		return p, !p.Contains(after)
	}
	var children [2]*vertex
	if v != nil {
		children = v.children
	}
	if gap, ok := children[0].firstGap(half(p, 0), length, after); ok {
		return gap, true
	}
	return children[1].firstGap(half(p, 1), length, after)
}

// covered counts the prefixes of that length in p which overlap a member.
func (t *trie) covered(p netip.Prefix, length int) float64 {
	return t.find(p).covered(length - p.Bits())
}

func (v *vertex) covered(levels int) float64 {
	switch {
	case v == nil:
		return 0
	case v.count > 0 || levels == 0:
		return math.Ldexp(1, levels)
	default:
		return v.children[0].covered(levels-1) + v.children[1].covered(levels-1)
	}
}

// An IPv4 address takes up the last 32 bits of As16.
func bit(a netip.Addr, index int) int {
	index += 128 - a.BitLen()
	return int(a.As16()[index/8] >> (7 - index%8) & 1)
}

func withBit(a netip.Addr, index int) netip.Addr {
	index += 128 - a.BitLen()
	bytes := a.As16()
	bytes[index/8] |= 1 << (7 - index%8)
	if a.Is4() {
		return netip.AddrFrom16(bytes).Unmap()
	}
	return netip.AddrFrom16(bytes)
}

// half returns the lower (0) or the upper (1) half of p.
func half(p netip.Prefix, side int) netip.Prefix {
	if side == 0 {
		return netip.PrefixFrom(p.Addr(), p.Bits()+1)
	}
	return netip.PrefixFrom(withBit(p.Addr(), p.Bits()), p.Bits()+1)
}

func lastAddr(p netip.Prefix) netip.Addr {
	for !p.IsSingleIP() {
		p = half(p, 1)
	}
	return p.Addr()
}
