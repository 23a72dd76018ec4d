package addressplan

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// Where the cloud keeps an address's PTR name on the instance, the record has a copy. It is taken before
// each detachment, and also from time to time, because an instance may be deleted with the address on it.
// Only a user removes the copy: an instance without a name may be one on which the cloud refused it.

const (
	ptrInterval = 10 * time.Minute
	// ptrBatch is small, so that a node which waits for an address is not described behind all holders.
	ptrBatch = 10
)

// ptrOf returns the record's copy of the name. The record may be nil.
func ptrOf(record *v1alpha1.PublicAddress) string {
	if record == nil {
		return ""
	}
	return strings.TrimSpace(record.Annotations[v1alpha1.PTRNameAnnotation])
}

// seenPTR returns the name that the address has on its holder. ok is false if no description shows the address there.
func (p *planner) seenPTR(a *poolAddress) (name string, ok bool) {
	if !p.Traits.PTROnInstance || a.holder == nil {
		return "", false
	}
	observed := p.Instances[a.holder.id]
	return observed.PTR, observed.PublicIP == a.ip
}

// newPTR returns a name that the record should get, or "".
func (p *planner) newPTR(a *poolAddress) string {
	name, ok := p.seenPTR(a)
	if !ok || name == "" || name == ptrOf(a.record) {
		return ""
	}
	// Someone may have dropped the name from both since the description was made.
	if _, fresh := p.observation(a.holder.id, p.Now.Add(-p.Traits.Timing.MaxInstanceAge)); !fresh {
		return ""
	}
	return name
}

// lookForPTRs has each holder described once an interval, and once a resync while its name is not seen.
func (p *planner) lookForPTRs() {
	if !p.Traits.PTROnInstance {
		return
	}
	limit := len(p.plan.ToDescribe) + ptrBatch
	for _, a := range p.addresses {
		if a.holder == nil || len(p.plan.ToDescribe) >= limit {
			continue
		}
		if name, _ := p.seenPTR(a); name == "" && ptrOf(a.record) != "" {
			p.observation(a.holder.id, p.Listing.At)
		} else if start := p.Now.Truncate(ptrInterval); a.status.Since.Time.Before(start) {
			p.observation(a.holder.id, start)
		}
	}
}

func (p *planner) missingPTRs(own []*poolAddress) string {
	var messages []string
	for _, a := range own {
		if name, ok := p.seenPTR(a); ok && name == "" && ptrOf(a.record) != "" {
			messages = append(messages, fmt.Sprintf("address %s is on node %s without its PTR name %q, which the cloud has refused or someone has removed",
				a.ip, a.holder.Name, ptrOf(a.record)))
		}
	}
	return firstOf(messages)
}

// savePTR returns the next step that must come before a detachment, if there is one.
func (s *stepper) savePTR() (step Step, needed bool) {
	switch {
	case !s.Traits.PTROnInstance:
		return Step{}, false
	case s.Instance == nil:
		return s.describe(s.status.Former, s.Traits.Timing.MaxInstanceAge), true
	case s.Instance.Err != nil:
		return Step{Action: Retry, Err: s.Instance.Err}, true
	case s.Instance.PublicIP != s.ip || s.Instance.PTR == "" || s.Instance.PTR == ptrOf(s.record):
		return Step{}, false
	}
	next := s.record.DeepCopy()
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, v1alpha1.PTRNameAnnotation, s.Instance.PTR)
	return Step{Action: Update, Record: next}, true
}
