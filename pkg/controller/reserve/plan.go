package reserve

import (
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
	addresspool "mooring.dev/mooring/pkg/controller/address/pool"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
)

// listing is one list of the cloud's addresses, with what is needed to judge it.
type listing struct {
	// at is when it was asked for.
	at        time.Time
	byIP      map[netip.Addr]cloud.Address
	byRequest map[string]cloud.Address
	// doubtful is true if it is empty, and has not been so for the settle time.
	doubtful bool
	// settle is how stale it may be. patience is how long a request may take to show in it.
	settle, patience time.Duration
}

// tally is what counts towards one pool's reserve.count.
type tally struct {
	// reservations is what the pool's status should have.
	reservations []v1alpha1.Reservation
	// listed counts the addresses that the listing has with the pool's tags, and missing is how many to ask for.
	listed, missing int
	// goal is how many addresses should have those tags.
	goal int
	// untagged are the outcomes of requests that lack their tags.
	untagged []cloud.Address
	// distrust, if set, says why the listing is no ground for reserving.
	distrust string
	// unseenSince is the earliest among the reservations, if any has one.
	unseenSince time.Time
}

// count errs towards too many: an address that is counted in error delays a reservation, and one that is overlooked costs money for good.
// unsent are the requests that are known to have reserved nothing, and granted those that are known to have reserved an address.
func count(pool *v1alpha1.AddressPool, pools []*v1alpha1.AddressPool, records []*v1alpha1.PublicAddress, l *listing, unsent, granted sets.Set[string]) (t tally) {
	tags := pool.Spec.AddressSelector.MatchTags
	for ip, address := range l.byIP {
		if ip.Is4() && addresspool.HasTags(address.Tags, tags) {
			t.reservations = append(t.reservations, v1alpha1.Reservation{Address: ip.String()})
		}
	}
	t.listed = len(t.reservations)
	slices.SortFunc(t.reservations, func(a, b v1alpha1.Reservation) int { return ipOf(a).Compare(ipOf(b)) })
	for _, r := range pool.Status.Reservations {
		if r.Granted = r.Granted || granted.Has(r.Request); !unsent.Has(r.Request) {
			t.keepIfUnseen(r, tags, l)
		}
	}

	counted := sets.New[string]()
	note := func(reservations []v1alpha1.Reservation) {
		for _, r := range reservations {
			if address, shown := l.byRequest[r.Request]; shown {
				counted.Insert(address.IP.String())
			} else if !unsent.Has(r.Request) {
				counted.Insert(r.Address + r.Request)
			}
		}
	}
	note(t.reservations)
	for _, other := range pools {
		// What such a pool reserves has this pool's tags too.
		if other.Name != pool.Name && other.Spec.Reserve != nil && addresspool.HasTags(other.Spec.AddressSelector.MatchTags, tags) {
			note(other.Status.Reservations)
		}
	}
	elsewhere := 0
	for _, record := range records {
		if record.Spec.Pool != pool.Name && record.Status.Target != nil && addresspool.HasTags(record.Status.Tags, tags) {
			elsewhere++
		}
		_, listed := l.byIP[addressrecord.IP(record)]
		switch status := record.Status; {
		case listed || !addresspool.HasTags(status.Tags, tags):
		case status.Target != nil:
			t.distrust = "the cloud does not list " + record.Name + ", which is assigned; Mooring's credentials may be for another account"
		case !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionRetiring):
			counted.Insert(record.Name)
		}
	}
	t.goal = addresspool.ReserveGoal(pool, elsewhere)
	if t.distrust == "" {
		t.missing = max(0, t.goal-len(counted))
	}
	return t
}

// keepIfUnseen keeps a stored reservation that the listing does not show with the tags, for as long as the listing may be wrong about it.
func (t *tally) keepIfUnseen(r v1alpha1.Reservation, tags map[string]v1alpha1.TagValue, l *listing) {
	address, listed := l.byIP[ipOf(r)]
	if r.Request != "" {
		address, listed = l.byRequest[r.Request]
	}
	if r.UnseenSince.IsZero() {
		r.UnseenSince = metav1.NewTime(l.at).Rfc3339Copy()
	}
	switch unseenFor := l.at.Sub(r.UnseenSince.Time); {
	case listed && addresspool.HasTags(address.Tags, tags):
		return
	case listed && r.Request != "" && len(address.Tags) == 0:
		t.untagged = append(t.untagged, address)
	case listed && unseenFor > l.settle+time.Second:
		// Someone has taken it out of the pool.
		return
	case len(l.byIP) == 0 && (r.Granted || r.Address != "") && unseenFor > l.settle:
		t.distrust = "the cloud lists no address at all, although it has had some of the pool's; if they were all given back, remove reserve and set it again"
	case !listed && unseenFor > l.patience && !l.doubtful:
		return
	}
	t.reservations = append(t.reservations, r)
	if t.unseenSince.IsZero() || r.UnseenSince.Time.Before(t.unseenSince) {
		t.unseenSince = r.UnseenSince.Time
	}
}

func ipOf(r v1alpha1.Reservation) netip.Addr {
	ip, _ := netip.ParseAddr(r.Address)
	return ip
}
