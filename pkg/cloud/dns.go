package cloud

import "context"

// DNS is a provider of zones. Names are lower-case, with no final dot and no escapes.
type DNS interface {
	Traits() DNSTraits
	// Zone describes the zone with a hosted zone ID or a managed zone name.
	Zone(ctx context.Context, id string) (Zone, error)
	// Page returns part of a zone, and the cursor of the next part. The first
	// cursor and the last are empty. Pages are no snapshot.
	Page(ctx context.Context, zone Zone, cursor string) (sets []RecordSet, next string, err error)
	// Lookup returns the sets of one name.
	Lookup(ctx context.Context, zone Zone, name string) ([]RecordSet, error)
	// Replace deletes and then adds, all or nothing. It is refused if a set to
	// delete is not exactly as given, or a set to add exists.
	Replace(ctx context.Context, zone Zone, remove, add []RecordSet) error
}

// DNSTraits are the ways in which DNS providers differ.
type DNSTraits struct {
	// ValuesPerSet bounds one record set.
	ValuesPerSet int
	// ValuesPerChange and BytesPerChange bound the values of one Replace, both halves together.
	ValuesPerChange, BytesPerChange int
	// Alias returns the alias for a load balancer's hostname; the zero value if there can be none.
	Alias func(hostname string) Alias
}

// Zone is a DNS zone.
type Zone struct {
	ID, Name string
	Private  bool
}

// RecordSet is the records of one name and type.
type RecordSet struct {
	Name, Type string
	TTL        int64
	// Values are spelt as in a zone file, and exactly as the provider has them.
	Values []string
	// Alias takes the place of TTL and Values.
	Alias Alias
	// Routed is true for a set with a routing policy or a health check, which Replace cannot express.
	Routed bool
}

// Alias is Route 53's pointer to a load balancer.
type Alias struct {
	Hostname, ZoneID string
	EvaluateHealth   bool
}
