package cloud

import "context"

// ReverseDNS sets the PTR names of addresses. Names are lower-case, with no final dot.
type ReverseDNS interface {
	Addresses
	PTR(ctx context.Context, address Address) (PTR, error)
	// SetPTR takes "" for none. The change may be pending when it returns.
	SetPTR(ctx context.Context, address Address, name string) error
}

// PTR is the state of an address's reverse DNS name.
type PTR struct {
	Name string
	// Pending is true while a change is under way, and Failure says why the last one failed, if it did.
	Pending bool
	Failure error
	// NoPlace is true if the cloud keeps the name on an instance, and the address is on none.
	NoPlace bool
}
