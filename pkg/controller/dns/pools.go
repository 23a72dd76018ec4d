package dns

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"mooring.dev/mooring/internal/addressplan"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/dns/internal/plan"
)

// readPools returns what the pools ask for. It also fills in desired.objects and desired.named.
func (c *dnsController) readPools(desired *desiredState) (sources []plan.Source, problems []plan.Problem) {
	live, records := c.liveAddresses(), map[string][]*v1alpha1.PublicAddress{}
	for _, record := range c.addresses.List() {
		records[record.Spec.Pool] = append(records[record.Spec.Pool], record)
	}
	for _, pool := range c.pools.List() {
		if !hasDNS(pool) {
			continue
		}
		source := sourceFromAnnotations(kindPool, &pool.ObjectMeta)
		source.Hostnames, source.TTL, source.IPs = strings.Join(pool.Spec.DNS.Hostnames, ","), strconv.Itoa(int(pool.Spec.DNS.TTLSeconds)), live[pool.Name]
		sources, desired.objects[source.Owner] = append(sources, source), object{reference: referenceTo(kindPool, &pool.ObjectMeta)}
		if pool.Spec.DNS.PerAddress == nil {
			continue
		}
		own := records[pool.Name]
		// Records are missing while they are rebuilt, as after a restore. Their names must not go meanwhile.
		desired.named[source.Owner] = pool.Status.ObservedGeneration > 0 && len(own) >= int(pool.Status.Total) && !slices.ContainsFunc(own, isRebuilt)
		names, complaints := addressNames(pool.Spec.DNS.PerAddress, own)
		for _, name := range slices.Sorted(maps.Keys(names)) {
			source.Hostnames, source.IPs = name, names[name]
			sources = append(sources, source)
		}
		for _, complaint := range complaints {
			problems = append(problems, plan.Problem{Owner: source.Owner, Reason: plan.ReasonInvalid, Message: complaint})
		}
	}
	return sources, problems
}

func isRebuilt(record *v1alpha1.PublicAddress) bool {
	return record.Status.Phase == "" || addressplan.Restored(record)
}

// addressNames returns the addresses by their own names, and why any has none. Something else uses a foreign address, so that gets no name.
func addressNames(naming *v1alpha1.PerAddressName, records []*v1alpha1.PublicAddress) (names map[string][]netip.Addr, complaints []string) {
	names = map[string][]netip.Addr{}
	for _, record := range records {
		switch tag := strings.TrimSpace(record.Status.Tags[naming.Tag]); {
		case isRebuilt(record) || record.Status.Phase == v1alpha1.PhaseForeign:
		case naming.Tag != "" && tag == "":
			complaints = append(complaints, fmt.Sprintf("address %s has no tag %q to take its name from", record.Name, naming.Tag))
		case strings.ContainsFunc(tag, func(r rune) bool { return r == ',' || r == '*' || unicode.IsSpace(r) }):
			complaints = append(complaints, fmt.Sprintf("the tag %q of address %s must be one name, and is %q", naming.Tag, record.Name, tag))
		default:
			ip := addressplan.IP(record)
			name := strings.NewReplacer("{ip}", strings.ReplaceAll(ip.String(), ".", "-"), "{tag}", tag).Replace(cmp.Or(naming.Pattern, "{tag}"))
			name = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(name)), ".")
			names[name] = append(names[name], ip)
		}
	}
	slices.Sort(complaints)
	return names, complaints
}

// liveAddresses returns each pool's addresses that are attached to a node that can serve. One that is not approved counts only if no other does.
// It reads the PublicAddresses and not the Nodes' labels, because a kubelet can write those.
func (c *dnsController) liveAddresses() map[string][]netip.Addr {
	approved, all := map[string][]netip.Addr{}, map[string][]netip.Addr{}
	for _, record := range c.addresses.List() {
		if target := record.Status.Target; record.Status.Phase == v1alpha1.PhaseAttached && target != nil {
			if node := c.nodes.Get(target.NodeName); c.canServe(node) && node.Spec.ProviderID == target.ProviderID {
				pool, ip := record.Spec.Pool, addressplan.IP(record)
				if all[pool] = append(all[pool], ip); !addressplan.Unapproved(record) {
					approved[pool] = append(approved[pool], ip)
				}
			}
		}
	}
	maps.Copy(all, approved)
	return all
}
