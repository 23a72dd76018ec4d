package rules

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
)

type ruleSpec struct {
	From []struct {
		Namespace string
		// Selector is raw, because a blank one would decode like one that is left out, and let the whole namespace in.
		Selector json.RawMessage
	}
	To []entry
}

type selectorSpec = metav1.LabelSelector

type entry struct {
	Host, CIDR   string
	Port, Listen uint16
}

// Rule lets some pods reach some destinations.
type Rule struct {
	Name string
	From []Clients
	// Hosts may begin with "*.".
	Hosts sets.Set[Destination]
	// Ranges are by port.
	Ranges map[uint16][]netip.Prefix
	Listen map[uint16]Destination

	spec json.RawMessage
}

// Clients is one entry of a rule's from.
type Clients struct {
	Namespace string
	Selector  labels.Selector
}

func byName(a, b *Rule) int { return cmp.Compare(a.Name, b.Name) }

func parseRule(name string, text json.RawMessage) (*Rule, error) {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return nil, errors.New("a rule's name has lower-case letters, digits and dashes")
	}
	var spec ruleSpec
	if err := decode(text, &spec); err != nil {
		return nil, err
	}
	if len(spec.From) == 0 || len(spec.To) == 0 {
		return nil, errors.New("both from and to need an entry")
	}
	r := &Rule{Name: name, Hosts: sets.New[Destination](), Ranges: map[uint16][]netip.Prefix{}, Listen: map[uint16]Destination{}, spec: text}
	for i, from := range spec.From {
		if err := r.addClients(from.Namespace, from.Selector); err != nil {
			return nil, fmt.Errorf("from[%d]: %w", i, err)
		}
	}
	for i, to := range spec.To {
		if err := r.addDestination(to); err != nil {
			return nil, fmt.Errorf("to[%d]: %w", i, err)
		}
	}
	for i, to := range spec.To {
		if ip, err := netip.ParseAddr(normal(to.Host)); err == nil && !r.MayDial(ip, to.Port, nil) {
			return nil, fmt.Errorf("to[%d]: %s is not public, so it needs a cidr with the same port; a link-local IP is never allowed", i, ip)
		}
	}
	return r, nil
}

func (r *Rule) addClients(namespace string, selector json.RawMessage) (err error) {
	clients := Clients{Namespace: normal(namespace), Selector: labels.Everything()}
	if len(validation.IsDNS1123Label(clients.Namespace)) > 0 {
		return fmt.Errorf("%q is not a namespace's name", namespace)
	}
	if selector != nil {
		var spec selectorSpec
		if err := decode(selector, &spec); err != nil {
			return err
		}
		if clients.Selector, err = metav1.LabelSelectorAsSelector(&spec); err != nil {
			return err
		}
		if clients.Selector.Empty() {
			return errors.New("the selector is empty; to allow the whole namespace, leave it out")
		}
	}
	r.From = append(r.From, clients)
	return nil
}

func (r *Rule) addDestination(to entry) error {
	switch {
	case to.Port == 0:
		return errors.New("it needs a port")
	case (to.Host == "") == (to.CIDR == ""):
		return errors.New("it needs either a host or a cidr")
	case to.Host != "":
		return r.addHost(to)
	case to.Listen != 0:
		return errors.New("listen needs a host, since a client on that port cannot name one")
	}
	prefix, err := netip.ParsePrefix(normal(to.CIDR))
	if err != nil || !prefix.Addr().Is4() || prefix != prefix.Masked() {
		return fmt.Errorf("%q is not an IPv4 range such as 198.51.100.0/24", to.CIDR)
	}
	r.Ranges[to.Port] = append(r.Ranges[to.Port], prefix)
	return nil
}

func (r *Rule) addHost(to entry) error {
	destination := NewDestination(to.Host, to.Port)
	name, isWildcard := strings.CutPrefix(destination.Host, wildcard)
	_, listenIsTaken := r.Listen[to.Listen]
	switch {
	case !isHostname(name) && !destination.IP().Is4():
		return fmt.Errorf("%q is neither a name such as api.bank.example or *.bank.example, nor an IPv4 address", to.Host)
	case isWildcard && (isPublicSuffix(name) || isPublicSuffix("any."+name)):
		return fmt.Errorf("%q covers a public suffix, under which anyone can have a name", to.Host)
	case isWildcard && to.Listen != 0:
		return errors.New("a wildcard takes no listen, since a client on that port cannot name a host")
	case to.Listen != 0 && (listenIsTaken || to.Listen < 1024):
		return fmt.Errorf("listen is %d, and must be at least 1024 and used once", to.Listen)
	}
	r.Hosts.Insert(destination)
	if to.Listen != 0 {
		r.Listen[to.Listen] = destination
	}
	return nil
}

func isPublicSuffix(name string) bool {
	suffix, _ := publicsuffix.PublicSuffix(name)
	return suffix == name
}

func (r *Rule) namespaces() sets.Set[string] {
	namespaces := sets.New[string]()
	for _, clients := range r.From {
		namespaces.Insert(clients.Namespace)
	}
	return namespaces
}

func (r *Rule) selects(pod *corev1.Pod) bool {
	return slices.ContainsFunc(r.From, func(c Clients) bool {
		return c.Namespace == pod.Namespace && c.Selector.Matches(labels.Set(pod.Labels))
	})
}

// Destinations returns all that the rule lists, as sorted text.
func (r *Rule) Destinations() (all []string) {
	for destination := range r.Hosts {
		all = append(all, destination.String())
	}
	for port, ranges := range r.Ranges {
		for _, prefix := range ranges {
			all = append(all, fmt.Sprint(prefix, ":", port))
		}
	}
	slices.Sort(all)
	return all
}

func normal(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
