package plugin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/deploy"
)

// crdUsers are the controllers that need a CRD.
var crdUsers = map[string][]string{
	"AddressPool": {"address", "reserve"}, "PublicAddress": {"address", "reserve"},
	"ClusterCIDR": {"podcidr"}, "NodeGroup": {"drift"}, "CycleNodeRequest": {"drift", "cycle"},
}

func (p *plugin) checkCRDs(ctx context.Context, i *installation, d *diagnosis) error {
	crds, err := deploy.CRDs()
	if err != nil {
		return err
	}
	for _, want := range crds {
		users := slices.DeleteFunc(i.controllers(), func(name string) bool { return !slices.Contains(crdUsers[want.Spec.Names.Kind], name) })
		if len(users) == 0 {
			continue
		}
		plural, group, _ := strings.Cut(want.Name, ".")
		folder := "deploy/crds"
		if group == "atlassian.com" {
			folder += "/atlassian"
		}
		subject, fix := "CRD "+want.Name, fmt.Sprintf("upgrade the chart, or kubectl apply -f %s/%s_%s.yaml", folder, group, plural)
		text, err := p.kube.Discovery().RESTClient().Get().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", want.Name).DoRaw(ctx)
		if apierrors.IsNotFound(err) {
			d.add(subject, "it is not installed", fix)
			continue
		}
		var got deploy.CRD
		if err = cmp.Or(err, json.Unmarshal(text, &got)); err != nil {
			return err
		}
		missing := missingField("", want.Spec.Versions[0].Schema.OpenAPIV3Schema, got.Spec.Versions[0].Schema.OpenAPIV3Schema)
		switch theirs := got.Spec.Versions[0].Subresources.Status == nil; {
		case theirs && slices.Contains(users, "cycle"):
			d.add(subject, "it is cyclops's, under which cycle cannot work", "stop cyclops's operator, and kubectl apply -k deploy/crds/atlassian")
		case theirs:
			d.add(subject, "it is another tool's, so its objects get no status", "")
		case missing != "":
			d.add(subject, "it is older than this plugin, and lacks "+missing[1:], fix)
		default:
			d.add(subject, "installed", "")
		}
	}
	return nil
}

func missingField(at string, want, got deploy.Schema) string {
	if want.Items != nil && got.Items != nil {
		return missingField(at, *want.Items, *got.Items)
	}
	for _, name := range slices.Sorted(maps.Keys(want.Properties)) {
		field, ok := got.Properties[name]
		if !ok {
			return at + "." + name
		}
		if missing := missingField(at+"."+name, want.Properties[name], field); missing != "" {
			return missing
		}
	}
	return ""
}

// checkRBAC asks the API server about each thing that the shipped roles allow.
func (p *plugin) checkRBAC(ctx context.Context, i *installation, d *diagnosis) error {
	for _, controller := range append([]string{""}, i.controllers()...) {
		if err := p.checkRoles(ctx, i, d, cmp.Or(controller, "the lease and Events"), strings.TrimSuffix("rbac-"+controller, "-")+".yaml", ""); err != nil {
			return err
		}
	}
	return nil
}

// checkRoles checks the roles of one shipped file, in another namespace than their own if one is given.
func (p *plugin) checkRoles(ctx context.Context, i *installation, d *diagnosis, purpose, file, namespace string) error {
	denied, err := p.deniedRights(ctx, i, file, namespace)
	if err != nil || i.deployment == nil {
		return err
	}
	if len(denied) == 0 {
		d.add("RBAC for "+purpose, "granted", "")
		return nil
	}
	values := cmp.Or(map[string]string{"rbac-pods.yaml": "podNamespaces", "rbac-heartbeats.yaml": "nodeLeases"}[file], "the controllers and namespaces")
	d.add("RBAC for "+purpose, i.account()+" may not "+strings.Join(denied, ", "),
		"set "+values+" through the chart's values, or apply "+file+" from deploy/manifests")
	return nil
}

// deniedRights returns what the roles of a shipped file allow, and Mooring's ServiceAccount may not do.
func (p *plugin) deniedRights(ctx context.Context, i *installation, file, namespace string) (denied []string, err error) {
	roles, err := deploy.Roles(file)
	if err != nil || i.deployment == nil {
		return nil, err
	}
	for _, need := range i.needs(roles) {
		need.Namespace = cmp.Or(namespace, need.Namespace)
		review, err := p.kube.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + i.account(), Groups: []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + i.namespace},
			ResourceAttributes: &need,
		}}, metav1.CreateOptions{})
		if err != nil {
			return nil, err
		}
		if !review.Status.Allowed {
			denied = append(denied, strings.TrimSuffix(need.Verb+" "+path.Join(need.Resource, need.Subresource)+" in "+need.Namespace, " in "))
		}
	}
	return denied, nil
}

// account returns the namespace and the name of Mooring's ServiceAccount.
func (i *installation) account() string {
	return i.namespace + ":" + cmp.Or(i.deployment.Spec.Template.Spec.ServiceAccountName, "default")
}

func (i *installation) needs(roles []rbacv1.Role) (needs []authorizationv1.ResourceAttributes) {
	_, lease := i.lease()
	for _, role := range roles {
		for _, namespace := range i.namespacesOf(role) {
			for _, rule := range role.Rules {
				name := strings.Join(rule.ResourceNames, "")
				if name == "mooring" {
					name = lease
				}
				for _, resource := range rule.Resources {
					resource, subresource, _ := strings.Cut(resource, "/")
					for _, verb := range rule.Verbs {
						needs = append(needs, authorizationv1.ResourceAttributes{
							Namespace: namespace, Verb: verb, Group: rule.APIGroups[0], Resource: resource, Subresource: subresource, Name: name,
						})
					}
				}
			}
		}
	}
	return needs
}

// namespacesOf says where this installation needs a shipped role.
func (i *installation) namespacesOf(role rbacv1.Role) []string {
	switch cycle := i.setting("cycle-namespace", metav1.NamespaceSystem); role.Name {
	case "mooring-leader-election":
		namespace, _ := i.lease()
		return []string{namespace}
	case "mooring-drift-create":
		return []string{cycle}
	case "mooring-drift-requests", "mooring-cycle-requests":
		return i.list("cycle-request-namespaces", cycle)
	case "mooring-drift-daemonsets":
		return i.list("drift-namespaces", metav1.NamespaceSystem)
	default:
		return []string{role.Namespace}
	}
}
