package plan

import "mooring.dev/mooring/pkg/controller/address/record"

// Where the cloud keeps an address's PTR name on the instance, the record has a copy. It is taken before each detachment, and from time to time.
// Only a user removes the copy: an instance without a name may be one on which the cloud refused it.

// ptrBatch is small, so that a node which waits for an address is not described behind all holders.
const ptrBatch = 10

// SeenPTR returns the name that the address has on its holder. ok is false if no description shows the address there.
func (v *View) SeenPTR(a *Address) (name string, ok bool) {
	if !v.Traits.PTROnInstance || a.Holder == nil {
		return "", false
	}
	observed := v.Instances[a.Holder.ID]
	return observed.PTR, observed.PublicIP == a.IP
}

// newPTR returns a name that the record should get, or "".
func (v *View) newPTR(a *Address) string {
	name, ok := v.SeenPTR(a)
	if !ok || name == "" || name == record.PTROf(a.Record) {
		return ""
	}
	// Someone may have dropped the name from both since the description was made.
	if _, fresh := v.observation(a.Holder.ID, v.Now.Add(-v.Traits.Timing.MaxInstanceAge)); !fresh {
		return ""
	}
	return name
}

// lookForPTRs has each holder described once an interval, and once a resync while its name is not seen.
func (v *View) lookForPTRs() {
	if !v.Traits.PTROnInstance {
		return
	}
	asked := 0
	for _, a := range v.Addresses {
		if a.Holder == nil || asked >= ptrBatch {
			continue
		}
		since := v.Now.Truncate(ptrInterval)
		if name, _ := v.SeenPTR(a); name == "" && record.PTROf(a.Record) != "" {
			since = v.Listing.At
		} else if !a.Status.Since.Time.Before(since) {
			continue
		}
		if observed, fresh := v.observation(a.Holder.ID, since); !fresh && notDescribed(observed) == undecided {
			asked++
		}
	}
}
