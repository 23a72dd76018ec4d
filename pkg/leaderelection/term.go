package leaderelection

// Predecessor says how the term before this one ended.
type Predecessor int32

// The ways in which a term can follow another.
const (
	// NoPredecessor: this replica created the Lease, or there is no election.
	NoPredecessor Predecessor = iota
	// Released: the former leader had stopped, and knew the outcome of its writes.
	Released
	// Vanished: writes of the former leader may still be on their way.
	Vanished
)

// Predecessor says how the term before this replica's ended. e may be nil.
func (e *Elector) Predecessor() Predecessor {
	if e == nil {
		return NoPredecessor
	}
	return Predecessor(e.lock.predecessor.Load())
}

// InheritDoubt makes a predecessor's doubtful writes count as this replica's own,
// until LeaveWritesInDoubt is called. e may be nil.
func (e *Elector) InheritDoubt() {
	if e != nil {
		e.inheritsDoubt.Store(true)
	}
}

// LeaveWritesInDoubt says whether writes of this replica may land after it stops. If
// so, it lets the lease run out, and the next leader sees that it Vanished. e may be nil.
func (e *Elector) LeaveWritesInDoubt(inDoubt bool) {
	if e != nil {
		e.writesInDoubt.Store(inDoubt)
		e.inheritsDoubt.Store(false)
	}
}
