package plan

import "time"

// Heartbeat is what this leader has seen of a node's Lease, by its own clock.
type Heartbeat struct {
	Version string
	// Last is when the Lease last changed, or was first seen. BeforeLast is the change before that; the first sight is none.
	Last, BeforeLast time.Time
}

// heartbeatTimeout returns the shortest among the node's pools, or zero.
func (n *Node) heartbeatTimeout() (timeout time.Duration) {
	for _, pool := range n.Pools {
		if own := pool.HeartbeatTimeout(); own > 0 && (timeout == 0 || own < timeout) {
			timeout = own
		}
	}
	return timeout
}

// checkHeartbeat has a node whose Lease has stopped changing count as not Ready.
func (v *View) checkHeartbeat(n *Node) {
	timeout := n.heartbeatTimeout()
	if timeout == 0 {
		return
	}
	v.needs.WatchLeases = append(v.needs.WatchLeases, n.Name)
	beat, seen := v.Heartbeats[n.Name]
	if !seen {
		return
	}
	if n.silent = v.due(Latest(beat.Last, v.LastOutage).Add(timeout)); n.silent {
		n.ready = false
		// A heartbeat causes no plan.
		v.due(v.Now.Add(time.Second))
	}
}

// overdue is true for each node that fell silent at the same moment as one that has just timed out, since they renew at different times.
func (v *View) overdue(n *Node) bool {
	beat, seen := v.Heartbeats[n.Name]
	timeout := n.heartbeatTimeout()
	return seen && timeout > 0 && v.Now.Sub(Latest(beat.Last, v.LastOutage)) > timeout-renewPeriod-time.Second
}
