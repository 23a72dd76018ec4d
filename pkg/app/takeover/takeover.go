// Package takeover fits Mooring to the RBAC of the tool whose place it takes.
package takeover

import (
	"context"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Setup is what Mooring is about to run.
type Setup struct {
	Controllers []string
	DryRun      bool
	// LeaseName is empty without leader election.
	LeaseNamespace, LeaseName string
	// CycleNamespace is where drift makes its requests. DriftNamespaces have the DaemonSets that it reads.
	CycleNamespace  string
	DriftNamespaces []string
}

// Fit says how Mooring can run under the RBAC that it has.
type Fit struct {
	// Missing, if there are any, are the rules without which it cannot.
	Missing []Rule
	// NoLease is true if it has to run without its lease, which its controllers can do safely.
	NoLease bool
	// NoEvents is true if it may write no Events.
	NoEvents bool
	// PatchByUpdate are the resources that it may update, and not patch.
	PatchByUpdate []string
}

// Rule is a part of a role.
type Rule struct {
	// Namespace is empty for the whole cluster, and Name for every object.
	Namespace, Group, Resource, Name string
	Verbs                            []string
}

func rule(namespace, resource, verbs string) Rule {
	resource, group, _ := strings.Cut(resource, ".")
	return Rule{Namespace: namespace, Group: group, Resource: resource, Verbs: strings.Fields(verbs)}
}

// required returns the rules without which a controller does not do the old tool's job.
func (s Setup) required(controller string) (rules []Rule) {
	switch controller {
	case "address":
		return []Rule{
			rule("", "nodes", "get list watch patch"),
			rule("", "pods", "list watch"),
			rule("", "addresspools.mooring.dev", "get list watch create update patch"),
			rule("", "publicaddresses.mooring.dev", "get list watch create update delete"),
			rule("", "addresspools/status.mooring.dev", "update"),
			rule("", "publicaddresses/status.mooring.dev", "update"),
		}
	case "podcidr":
		return []Rule{rule("", "nodes", "list watch patch"), rule("", "clustercidrs.networking.x-k8s.io", "list watch patch")}
	case "label":
		return []Rule{rule("", "nodes", "list watch patch")}
	case "dns":
		return []Rule{rule("", "services", "list watch")}
	case "drift":
		rules = []Rule{rule("", "nodes", "list watch"), rule("", "nodegroups.atlassian.com", "list watch"), rule(s.CycleNamespace, "cyclenoderequests.atlassian.com", "list watch create")}
		for _, namespace := range s.DriftNamespaces {
			rules = append(rules, rule(namespace, "pods", "list watch"), rule(namespace, "daemonsets.apps", "list watch"), rule(namespace, "controllerrevisions.apps", "list watch"))
		}
	}
	return rules
}

// safeWithoutLease are the controllers whose every write names the version that it replaces, and whose old tools took no lease.
var safeWithoutLease = []string{"label", "dns"}

// Check asks the API server what Mooring may do.
func Check(ctx context.Context, client kubernetes.Interface, s Setup) (fit Fit, err error) {
	r := &reviewer{ctx: ctx, client: client, readsOnly: s.DryRun}
	for _, resource := range []string{"nodes", "services", "ingresses.networking.k8s.io"} {
		if !r.allows(rule("", resource, "patch")) && r.allows(rule("", resource, "update")) {
			fit.PatchByUpdate = append(fit.PatchByUpdate, rule("", resource, "").Resource)
		}
	}
	for _, controller := range s.Controllers {
		for _, needed := range s.required(controller) {
			if slices.Contains(fit.PatchByUpdate, needed.Resource) {
				needed.Verbs = slices.DeleteFunc(needed.Verbs, func(verb string) bool { return verb == "patch" })
			}
			fit.Missing = append(fit.Missing, r.missing(needed)...)
		}
	}

	leases := func(name, verbs string) Rule {
		r := rule(s.LeaseNamespace, "leases.coordination.k8s.io", verbs)
		r.Name = name
		return r
	}
	if s.LeaseName != "" && (!r.allows(leases("", "create")) || !r.allows(leases(s.LeaseName, "get update"))) {
		if fit.NoLease = !slices.ContainsFunc(s.Controllers, func(name string) bool { return !slices.Contains(safeWithoutLease, name) }); !fit.NoLease {
			fit.Missing = slices.Concat(fit.Missing, r.missing(leases("", "create")), r.missing(leases(s.LeaseName, "get list watch update")))
		}
	}
	// Whoever has to add rules anyway should get the Events too.
	events := r.missing(rule(metav1.NamespaceDefault, "events", "create patch"))
	if fit.NoEvents = len(events) > 0; len(fit.Missing) > 0 {
		fit.Missing = append(fit.Missing, events...)
	}
	return fit, r.err
}

// reviewer keeps its first error, after which its answers mean nothing.
type reviewer struct {
	ctx       context.Context
	client    kubernetes.Interface
	readsOnly bool
	err       error
}

func (r *reviewer) allows(rule Rule) bool { return len(r.missing(rule)) == 0 }

// missing returns the rule with the verbs that are not allowed, or nothing.
func (r *reviewer) missing(rule Rule) []Rule {
	resource, subresource, _ := strings.Cut(rule.Resource, "/")
	rule.Verbs = slices.DeleteFunc(slices.Clone(rule.Verbs), func(verb string) bool {
		if r.err != nil || (r.readsOnly && !slices.Contains([]string{"get", "list", "watch"}, verb)) {
			return true
		}
		review, err := r.client.AuthorizationV1().SelfSubjectAccessReviews().Create(r.ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: rule.Namespace, Group: rule.Group, Resource: resource, Subresource: subresource, Name: rule.Name, Verb: verb,
			}},
		}, metav1.CreateOptions{})
		// A cluster may forbid the question. Mooring then tries, and reports what fails.
		if !apierrors.IsForbidden(err) {
			r.err = err
		}
		return err != nil || review.Status.Allowed
	})
	if len(rule.Verbs) == 0 {
		return nil
	}
	return []Rule{rule}
}
