package addressplan

// Where the cloud keeps an address's PTR name on the instance, the record has a copy. It is taken before each detachment, and from time to time.
// Only a user removes the copy: an instance without a name may be one on which the cloud refused it.

// ptrBatch is small, so that a node which waits for an address is not described behind all holders.
const ptrBatch = 10

// seenPTR returns the name that the address has on its holder. ok is false if no description shows the address there.
func (v *view) seenPTR(a *poolAddress) (name string, ok bool) {
	if !v.Traits.PTROnInstance || a.holder == nil {
		return "", false
	}
	observed := v.Instances[a.holder.id]
	return observed.PTR, observed.PublicIP == a.ip
}

// newPTR returns a name that the record should get, or "".
func (v *view) newPTR(a *poolAddress) string {
	name, ok := v.seenPTR(a)
	if !ok || name == "" || name == ptrOf(a.record) {
		return ""
	}
	// Someone may have dropped the name from both since the description was made.
	if _, fresh := v.observation(a.holder.id, v.Now.Add(-v.Traits.Timing.MaxInstanceAge)); !fresh {
		return ""
	}
	return name
}

// lookForPTRs has each holder described once an interval, and once a resync while its name is not seen.
func (v *view) lookForPTRs() {
	if !v.Traits.PTROnInstance {
		return
	}
	limit := len(v.needs.ToDescribe) + ptrBatch
	for _, a := range v.addresses {
		if a.holder == nil || len(v.needs.ToDescribe) >= limit {
			continue
		}
		if name, _ := v.seenPTR(a); name == "" && ptrOf(a.record) != "" {
			v.observation(a.holder.id, v.Listing.At)
		} else if start := v.Now.Truncate(ptrInterval); a.status.Since.Time.Before(start) {
			v.observation(a.holder.id, start)
		}
	}
}
