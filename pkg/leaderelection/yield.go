package leaderelection

import (
	"context"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// A leader that must get off its node says so on the Lease, a standby on another
// node answers there, and the leader then writes that standby in as the holder.
// Standbys write nothing at other times, so this is the only way to know of one.
const (
	// yieldAnnotation is "IDENTITY@NODE", so that it lapses with its writer's term.
	yieldAnnotation     = "mooring.dev/yield"
	successorAnnotation = "mooring.dev/successor"
)

// Yield says whether the leader wants to hand over to a standby on another node.
// With no such standby it stays the leader. e may be nil.
func (e *Elector) Yield(wanted bool) {
	if e != nil && e.yielding.Swap(wanted) != wanted {
		e.signal()
	}
}

// probesToVolunteer is how many probes in a row a standby must pass. A cloud that loses
// every other request for everyone then seldom looks better from one replica than from another.
const probesToVolunteer = 5

// SetProbe gives the elector, before Run, a way to tell whether this replica can reach the cloud. One that cannot is no successor.
func (e *Elector) SetProbe(probe func(context.Context) bool) { e.probe = &probe }

// SetCutOff says whether the leader's probes fail. It then hands over to a standby whose probes pass.
func (e *Elector) SetCutOff(cutOff bool) {
	if e.cutOff.Swap(cutOff) != cutOff {
		e.signal()
	}
}

func (e *Elector) passes(ctx context.Context, probes int) bool {
	for range probes {
		if e.probe != nil && !(*e.probe)(ctx) {
			return false
		}
	}
	return true
}

// AskForStandby says whether the leader wants to know of a standby on another node, without handing over to it. e may be nil.
func (e *Elector) AskForStandby(wanted bool) {
	if e != nil && e.asking.Swap(wanted) != wanted {
		e.signal()
	}
}

// HasStandby reports whether a standby has answered AskForStandby. e may be nil.
func (e *Elector) HasStandby() bool {
	if e == nil || !e.asking.Load() {
		return false
	}
	lease := e.lease()
	return lease != nil && lease.Annotations[yieldAnnotation] == e.request() && lease.Annotations[successorAnnotation] != ""
}

// YieldedFrom is the node of the leader that this replica offered to succeed, if any. e may be nil.
func (e *Elector) YieldedFrom() string {
	if e == nil {
		return ""
	}
	return ptr.Deref(e.yieldedFrom.Load(), "")
}

// seekSuccessor posts or withdraws the request, and returns who has answered it.
func (e *Elector) seekSuccessor(ctx context.Context) string {
	lease := e.lease()
	if lease == nil || holderOf(lease) != e.lock.Identity() {
		return ""
	}
	request := ""
	yielding, cutOff := e.yielding.Load(), e.cutOff.Load()
	if yielding || cutOff || e.asking.Load() {
		request = e.request()
	}
	switch successor := lease.Annotations[successorAnnotation]; {
	case lease.Annotations[yieldAnnotation] != request:
		e.annotate(ctx, lease, request, "")
	case yielding:
		return successor
	case cutOff && successor != "":
		// The standby may only have been the first to see the end of a general outage.
		if !e.passes(ctx, 1) {
			return successor
		}
		e.SetCutOff(false)
	}
	return ""
}

func (e *Elector) request() string { return e.lock.Identity() + "@" + e.config.NodeName }

func (e *Elector) volunteer(ctx context.Context, lease *coordinationv1.Lease) {
	request := lease.Annotations[yieldAnnotation]
	node, current := strings.CutPrefix(request, holderOf(lease)+"@")
	if !current && holderOf(lease) != e.lock.Identity() {
		// The request that this replica answered has been withdrawn, or another replica was chosen.
		e.yieldedFrom.Store(nil)
	}
	if !current || e.config.NodeName == "" || node == e.config.NodeName || lease.Annotations[successorAnnotation] != "" || !e.passes(ctx, probesToVolunteer) {
		return
	}
	// The probes took time, in which the Lease may have been renewed.
	if lease = e.lease(); lease != nil && lease.Annotations[yieldAnnotation] == request && lease.Annotations[successorAnnotation] == "" {
		e.yieldedFrom.Store(&node)
		e.annotate(ctx, lease, request, e.lock.Identity())
	}
}

// annotate does not retry: the next renewal changes the Lease, which brings both sides back here.
func (e *Elector) annotate(ctx context.Context, lease *coordinationv1.Lease, request, successor string) {
	lease = lease.DeepCopy()
	for key, value := range map[string]string{yieldAnnotation: request, successorAnnotation: successor} {
		delete(lease.Annotations, key)
		if value != "" {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, key, value)
		}
	}
	if _, err := e.leases.Update(ctx, lease, metav1.UpdateOptions{}); err != nil {
		klog.FromContext(ctx).V(2).Info("Could not annotate the lease", "err", err)
	}
}
