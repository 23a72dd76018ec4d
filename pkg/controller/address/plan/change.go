package plan

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/pool"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// change is what a pass proposes for one address.
type change struct {
	address *Address
	verb    Verb
	// from and to are the nodes that the address leaves and goes to. Either may be nil.
	from, to *v1alpha1.Placement
	reason   string

	// pool, if set, is the pool that the address then belongs to.
	pool *pool.Pool
	// pod, if set, is the pod that the address is then bound to.
	pod *corev1.Pod
	// continues is true for the second half of a replacement, whose risk the gate took with the first half.
	continues bool

	// death is what a failover rests on, and force is whether it deletes a pod by force.
	death Death
	force bool
	// lost is true if something other than Mooring has taken the address off its holder.
	lost bool
	// answer is set if the change ends a request.
	answer Reply
}

// deletePod is the verb of a change that deletes the address's pod. It becomes a PodFailover, and not an Order.
const deletePod Verb = "delete pod"

func (c *change) poolAfterwards() *pool.Pool { return cmp.Or(c.pool, c.address.Pool) }

// send is the change that brings the address to the node, from wherever it is.
func (v *View) send(a *Address, to *Node, reason string) change {
	c := change{address: a, verb: Move, from: a.Status.Target, to: v.placement(to), reason: reason}
	if c.from == nil {
		c.verb = Attach
	}
	return c
}

func release(a *Address, reason string) change {
	return change{address: a, verb: Release, from: a.Status.Target, reason: reason}
}

func putBack(a *Address, to *v1alpha1.Placement) change {
	return change{address: a, verb: Attach, to: to, reason: record.ReasonPutBack}
}

// writeOffGone records that the holder's instance has ended, and the address is no longer on it.
func writeOffGone(a *Address) change {
	return change{address: a, verb: WriteOff, from: a.Status.Target, reason: record.ReasonNodeGone}
}

// writeOffLost records that something other than Mooring has taken the address off its holder.
func writeOffLost(a *Address) change {
	return change{address: a, verb: WriteOff, from: a.Status.Target, reason: record.ReasonLost, lost: true}
}

func answer(a *Address, reply Reply) change {
	return change{address: a, verb: Answer, answer: reply}
}
