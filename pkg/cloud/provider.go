package cloud

import "context"

// Provider describes one cloud to the rest of Mooring. Flags, their validation, the
// kubectl plugin and the sandbox all derive from it.
type Provider struct {
	// Name is its value of --cloud, and DNSName its value of --dns-provider.
	Name, DNSName string
	// Flags are the flags that only this cloud has.
	Flags []Flag
	// Recognise reports whether a Node's spec.providerID is this cloud's, and returns the values of Flags that it implies.
	Recognise func(providerID string) (flags map[string]string, ok bool)

	NewAddresses func(context.Context, Config) (Addresses, error)
	// NewDNS and NewGroups are nil if Mooring does not support that service on this cloud.
	NewDNS    func(context.Context, Config) (DNS, error)
	NewGroups func(context.Context, Config) (Groups, error)
}

// Flag is a flag that takes a string.
type Flag struct {
	// Name begins with the cloud's name, as in gcp-project, or with dns- and that name if only the dns controller needs it.
	Name        string
	Description string
	// IgnoreCase is true if the value is converted to lower case.
	IgnoreCase bool
}

// Config is what a Provider's constructors need. Empty values follow the SDK's usual rules.
type Config struct {
	Region string
	// Flags has the values of Provider.Flags, by name.
	Flags  map[string]string
	Caller *Caller
}
