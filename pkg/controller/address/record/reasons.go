package record

// Why an address got its target, or lost it. These are stored in status.reason.
const (
	ReasonAssigned = "Assigned"
	ReasonAdopted  = "Adopted"
	ReasonPutBack  = "PutBack"
	ReasonHandover = "Handover"
	ReasonFailover = "Failover"
	ReasonMoved    = "Moved"
	// ReasonRequested is a move of an address that was free.
	ReasonRequested = "Requested"
	// ReasonFollowsPod is a move of an idle address to a pod's node.
	ReasonFollowsPod = "FollowsPod"

	ReasonNodeGone     = "NodeGone"
	ReasonDeselected   = "Deselected"
	ReasonHoldExpired  = "HoldExpired"
	ReasonPoolDeleted  = "PoolDeleted"
	ReasonInTheWay     = "InTheWay"
	ReasonLateCall     = "LateCall"
	ReasonLost         = "Lost"
	ReasonAttachFailed = "AttachFailed"
	ReasonCalledOff    = "CalledOff"
	// ReasonGiven is a release in favour of another cluster.
	ReasonGiven = "Given"
	// ReasonReplacing is a release in favour of another address. It becomes ReasonReplaced once the node has that one.
	ReasonReplacing = "Replacing"
	ReasonReplaced  = "Replaced"
)

// Rule is what follows from the reason for a change.
type Rule struct {
	// Move is true if the address passes from one live node to another, and so goes back if that fails.
	Move bool
	// Urgent changes go ahead of new assignments and bookkeeping.
	Urgent bool
	Risk   Risk
	// Valid says what fresh reads must show before the address comes off a node.
	Valid Validity
	// WhilePaused is true for a change that only undoes one of Mooring's own.
	WhilePaused bool
}

// Risk says when a change could leave a node without a public IP, if the account may remove IPs and not add them.
type Risk int

// The risks.
const (
	NoRisk Risk = iota
	// RiskyIfSwapCutsOff is a risk only on a cloud that takes an instance's IP away before it adds another.
	RiskyIfSwapCutsOff
	// RiskyAsThePoolAllows is the same, for changes that have a limit of their own. Any earlier success vouches for them.
	RiskyAsThePoolAllows
	// AlwaysRisky takes an address off a node where it serves, and then needs an attachment.
	AlwaysRisky
)

// Validity is the condition under which a detachment is still right.
type Validity int

// The conditions.
const (
	Always Validity = iota
	WhileGone
	WhileDeselected
	WhileLeaving
	WhileDead
	WhilePoolUnchanged
)

var rules = map[string]Rule{
	ReasonAssigned:    {Risk: RiskyIfSwapCutsOff},
	ReasonRequested:   {Urgent: true, Risk: RiskyIfSwapCutsOff},
	ReasonPutBack:     {Urgent: true, WhilePaused: true},
	ReasonHandover:    {Urgent: true, Move: true, Risk: AlwaysRisky, Valid: WhileLeaving},
	ReasonFailover:    {Urgent: true, Move: true, Risk: RiskyAsThePoolAllows, Valid: WhileDead},
	ReasonMoved:       {Urgent: true, Move: true, Risk: AlwaysRisky},
	ReasonFollowsPod:  {Urgent: true, Risk: RiskyIfSwapCutsOff, Valid: WhilePoolUnchanged},
	ReasonInTheWay:    {Urgent: true, Risk: RiskyIfSwapCutsOff, Valid: WhilePoolUnchanged},
	ReasonNodeGone:    {Urgent: true, Valid: WhileGone},
	ReasonDeselected:  {Urgent: true, Risk: RiskyIfSwapCutsOff, Valid: WhileDeselected},
	ReasonHoldExpired: {Urgent: true, Risk: RiskyIfSwapCutsOff, Valid: WhileDeselected},
	ReasonPoolDeleted: {Urgent: true, Risk: RiskyIfSwapCutsOff},
	ReasonReplacing:   {Urgent: true, Risk: AlwaysRisky},
	ReasonGiven:       {Urgent: true, Risk: RiskyIfSwapCutsOff},
	ReasonLateCall:    {Urgent: true},
}

// RuleFor returns the zero value for a reason that only records what has happened.
func RuleFor(reason string) Rule { return rules[reason] }

// IsMove reports whether the address is passing from one live node to another.
func (s *Status) IsMove() bool { return RuleFor(s.Reason).Move }
