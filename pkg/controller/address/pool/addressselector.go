package pool

import (
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// addressSelector is a compiled AddressSelector.
type addressSelector struct {
	ips    sets.Set[netip.Addr]
	ranges []netip.Prefix
	tags   map[string]v1alpha1.TagValue
}

// compileAddressSelector's error begins with the name of the field.
func compileAddressSelector(spec *v1alpha1.AddressSelector) (addressSelector, error) {
	s := addressSelector{ips: sets.New[netip.Addr](), tags: spec.MatchTags}
	for _, text := range spec.Addresses {
		ip, err := netip.ParseAddr(string(text))
		if err != nil {
			return addressSelector{}, fmt.Errorf("addresses: %w", err)
		}
		s.ips.Insert(ip)
	}
	for _, text := range spec.CIDRs {
		prefix, err := netip.ParsePrefix(string(text))
		if err != nil {
			return addressSelector{}, fmt.Errorf("cidrs: %w", err)
		}
		s.ranges = append(s.ranges, prefix)
	}
	return s, nil
}

// matches is false for an empty selector.
func (s *addressSelector) matches(ip netip.Addr, tags map[string]string) bool {
	if len(s.ips)+len(s.ranges) == 0 {
		return len(s.tags) > 0 && HasTags(tags, s.tags)
	}
	return HasTags(tags, s.tags) && (s.ips.Has(ip) || slices.ContainsFunc(s.ranges, func(r netip.Prefix) bool { return r.Contains(ip) }))
}

// HasTags reports whether tags has each of the wanted ones.
func HasTags[Value ~string](tags map[string]Value, wanted map[string]v1alpha1.TagValue) bool {
	for key, want := range wanted {
		if got, ok := tags[key]; !ok || string(got) != string(want) {
			return false
		}
	}
	return true
}
