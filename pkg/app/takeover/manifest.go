package takeover

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"
)

// Manifest returns the roles and bindings that grant the rules to whoever client is, as YAML.
func Manifest(ctx context.Context, client kubernetes.Interface, name string, rules []Rule) (string, error) {
	review, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("asking who Mooring runs as: %w", err)
	}
	subject := rbacv1.Subject{Kind: rbacv1.UserKind, APIGroup: rbacv1.GroupName, Name: review.Status.UserInfo.Username}
	if account, ok := strings.CutPrefix(subject.Name, "system:serviceaccount:"); ok {
		subject = rbacv1.Subject{Kind: rbacv1.ServiceAccountKind}
		subject.Namespace, subject.Name, _ = strings.Cut(account, ":")
	}

	byNamespace := map[string][]rbacv1.PolicyRule{}
	for _, r := range rules {
		byNamespace[r.Namespace] = append(byNamespace[r.Namespace],
			rbacv1.PolicyRule{APIGroups: []string{r.Group}, Resources: []string{r.Resource}, ResourceNames: strings.Fields(r.Name), Verbs: r.Verbs})
	}
	var manifest strings.Builder
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		// The cluster-wide kinds have the same fields.
		kind, meta := "Role", metav1.ObjectMeta{Name: name, Namespace: namespace}
		if namespace == "" {
			kind = "ClusterRole"
		}
		version := rbacv1.SchemeGroupVersion.String()
		role, err := yaml.Marshal(rbacv1.Role{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: kind}, ObjectMeta: meta, Rules: byNamespace[namespace]})
		if err != nil {
			return "", err
		}
		binding, err := yaml.Marshal(rbacv1.RoleBinding{
			TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: kind + "Binding"}, ObjectMeta: meta,
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}, Subjects: []rbacv1.Subject{subject},
		})
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&manifest, "---\n%s---\n%s", role, binding)
	}
	return manifest.String(), nil
}
