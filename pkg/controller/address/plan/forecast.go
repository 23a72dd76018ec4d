package plan

import (
	"net/netip"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/address/record"
)

// roundsPerAddress is far more than the longest chain of orders that one address goes through.
// It only guards against a plan that never settles.
const roundsPerAddress = 20

// Forecast returns the orders that would follow from the state if no call
// failed, and the plan that would then stand. It changes the state to match.
func Forecast(state *State) (orders []*Order, last *Plan) {
	state.podsStartAtOnce = true
	// With no call failing, trial swaps change only the order.
	state.Attachments = map[string]Outcomes{}
	for _, pool := range state.Pools.All {
		state.Attachments[pool.Name] = Outcomes{Worked: state.Now, Permitted: state.Now}
	}
	for _, record := range state.Records {
		state.finish(record.DeepCopy())
	}
	for range roundsPerAddress * (1 + len(state.Listing.Addresses)) {
		last = Make(state)
		if len(last.Orders) == 0 {
			break
		}
		for _, order := range last.Orders {
			state.CarryOut(order)
			orders = append(orders, order)
		}
		for _, order := range last.Orders {
			orders = append(orders, state.carryOutQueued(last, order.Address)...)
		}
	}
	return orders, last
}

// carryOutQueued carries out the moves that follow the move of an address, as the workers would.
func (s *State) carryOutQueued(plan *Plan, after netip.Addr) (orders []*Order) {
	for next := plan.Queued[after]; next != nil; next = plan.Queued[next.Address] {
		if next.Base != s.Records[next.Address] {
			// The record has been written since the plan was made.
			break
		}
		s.CarryOut(next)
		orders = append(orders, next)
	}
	return orders
}

// CarryOut changes the state as if the order had been written, and its calls had worked.
func (s *State) CarryOut(order *Order) {
	if order.Verb == Forget {
		delete(s.Records, order.Address)
		return
	}
	rec := order.Apply(s.Now)
	rec.UID = "forecast"
	if order.Verb == Answer {
		rec = record.Without(rec, order.Request)
	} else if record.RuleFor(order.Reason).Requested {
		rec = record.Without(rec, record.MoveRequest)
	}
	s.finish(rec)
}

// finish stores the record as it would be once its intent is carried out.
func (s *State) finish(rec *v1alpha1.PublicAddress) {
	ip, status := record.IP(rec), record.StatusOf(rec)
	rebind := func(at *v1alpha1.Placement, binding cloud.Binding, publicIP netip.Addr) {
		if address, listed := s.Listing.Addresses[ip]; listed {
			address.Binding = binding
			s.Listing.Addresses[ip] = address
		}
		id, _ := s.ParseProviderID(at.ProviderID)
		if observed, seen := s.Instances[id]; seen {
			observed.PublicIP, observed.Static = publicIP, publicIP.IsValid()
			s.Instances[id] = observed
		}
	}
	if status.Phase == v1alpha1.PhaseDetaching {
		rebind(status.Former, cloud.Binding{}, netip.Addr{})
		status.Detached(s.Now)
	}
	if status.Phase == v1alpha1.PhaseAttaching {
		rebind(status.Target, cloud.Binding{User: status.Target.NodeName, Interface: status.Target.Interface}, ip)
		status.Attached("", s.Now)
	}
	status.OwedEphemeral = nil
	s.Records[ip] = rec
}
