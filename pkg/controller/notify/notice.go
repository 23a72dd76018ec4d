package notify

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	atlassianv1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
)

// The kinds of notice.
const (
	holderChanged = "HolderChanged"
	addressLost   = "AddressLost"
	releaseHeld   = "ReleaseHeld"
	requestEnded  = "CycleNodeRequestEnded"
)

// notice is one thing to tell. Its JSON is that of --notify-format=json.
type notice struct {
	Kind    string    `json:"kind"`
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
	Reason  string    `json:"reason,omitempty"`
	Pool    string    `json:"pool,omitempty"`
	Address string    `json:"address,omitempty"`
	From    string    `json:"from,omitempty"`
	To      string    `json:"to,omitempty"`
	Request string    `json:"request,omitempty"`
}

// urgent notices are shown first, and are the last to be dropped.
func (n notice) urgent() bool { return n.Kind != holderChanged }

// These return nil if a change is no news. An object that has just come into the cache is none.

func addressNotice(before, after *v1alpha1.PublicAddress) *notice {
	if before == nil || after == nil || addressrecord.Restored(after) {
		return nil
	}
	change := addressrecord.ChangeOfHolder(addressrecord.UnlessRestored(before), after)
	if change == nil || change.Halfway {
		return nil
	}
	n := &notice{Kind: holderChanged, Reason: change.Reason, Pool: after.Spec.Pool, Address: after.Name, From: addressrecord.NodeName(change.From), To: addressrecord.NodeName(change.To)}
	var what string
	switch {
	case change.To == nil && addressrecord.StatusOf(after).Loss() != nil:
		n.Kind, what = addressLost, "is lost: "+addressrecord.StatusOf(after).Loss().Message
	case n.To == "":
		what = "has left node " + n.From
	case n.From == "":
		what = "is on node " + n.To
	default:
		what = "has moved from node " + n.From + " to node " + n.To
	}
	n.Message = fmt.Sprintf("Address %s of pool %s %s (%s).", n.Address, n.Pool, what, n.Reason)
	return n
}

func poolNotice(before, after *v1alpha1.AddressPool) *notice {
	if before == nil || after == nil || meta.IsStatusConditionTrue(before.Status.Conditions, v1alpha1.ConditionReleaseHeld) {
		return nil
	}
	held := meta.FindStatusCondition(after.Status.Conditions, v1alpha1.ConditionReleaseHeld)
	if held == nil {
		return nil
	}
	return &notice{Kind: releaseHeld, Reason: held.Reason, Pool: after.Name, Message: "Pool " + after.Name + " holds a release: " + held.Message}
}

func requestNotice(before, after *atlassianv1.CycleNodeRequest) *notice {
	if before == nil || after == nil || before.Status.Phase.Finished() || !after.Status.Phase.Finished() {
		return nil
	}
	name, status := after.Namespace+"/"+after.Name, after.Status
	message := fmt.Sprintf("CycleNodeRequest %s has ended as %s. Nodes replaced: %d. %s", name, status.Phase, status.NumNodesCycled, status.Message)
	return &notice{Kind: requestEnded, Reason: string(status.Phase), Request: name, Message: message}
}
