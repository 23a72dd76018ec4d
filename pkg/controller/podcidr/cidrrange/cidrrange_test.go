package cidrrange

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	networkingv1 "mooring.dev/mooring/pkg/apis/networking/v1"
)

// parse names each range by its index, such that later ones sort first.
func parse(t *testing.T, specs ...string) []*Range {
	t.Helper()
	var objects []*networkingv1.ClusterCIDR
	for i, spec := range specs {
		object := &networkingv1.ClusterCIDR{ObjectMeta: metav1.ObjectMeta{Name: string(rune('z' - i))}}
		if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &object.Spec); err != nil {
			t.Fatal(err)
		}
		objects = append(objects, object)
	}
	return ParseAll(objects)
}

func selector(terms ...string) string {
	return "nodeSelector: {nodeSelectorTerms: [" + strings.Join(terms, ", ") + "]}, "
}

func has(key string) string { return "{matchExpressions: [{key: " + key + ", operator: Exists}]}" }

var node = &corev1.Node{
	ObjectMeta: metav1.ObjectMeta{Name: "n", Labels: map[string]string{"a": "", "b": ""}},
	Spec:       corev1.NodeSpec{PodCIDRs: []string{"010.0.0.7/24"}},
}

func TestPreference(t *testing.T) {
	twoRequirements := "{matchExpressions: [{key: a, operator: Exists}], matchFields: [{key: metadata.name, operator: In, values: ['n']}]}"
	ranges := parse(t,
		selector(has("other"), has("b"), twoRequirements)+"ipv4: 10.0.0.0/8, perNodeHostBits: 8",
		selector(has("b"))+"ipv4: 10.0.0.0/8, ipv6: '2001:db8::/119', perNodeHostBits: 8",
		selector(has("b"))+"ipv4: 10.9.0.0/24, perNodeHostBits: 4",
		selector(has("a"))+"ipv4: 10.10.0.0/20, perNodeHostBits: 8",
		selector(has("b"))+"ipv4: 10.9.0.0/20, perNodeHostBits: 8",
		selector(has("b"))+"ipv4: 10.10.0.0/20, perNodeHostBits: 8",
		"ipv4: 10.0.0.0/28, perNodeHostBits: 4",
		selector(has("other"))+"ipv4: 10.0.0.0/28, perNodeHostBits: 4",
	)
	var got string
	for _, r := range Candidates(ranges, node) {
		got += r.Name
	}
	if got != "zyxwvut" {
		t.Errorf("the order is %s", got)
	}
}

func TestProblemsAreNamed(t *testing.T) {
	const valid = "ipv4: 10.0.0.0/8, perNodeHostBits: 8"
	for spec, want := range map[string]string{
		"ipv4: '2001:db8::/64', perNodeHostBits: 8": "spec.ipv4", "ipv4: 10.0.0.0/24, perNodeHostBits: 9": "at most 8", "perNodeHostBits: 8": "neither",
		selector() + valid: "no terms", selector("{}") + valid: "it is empty",
		selector(has("a"), has("my_site.example/pool")) + valid:                             "[1] can match no node: matchExpressions[0].key",
		selector("{matchFields: [{key: spec.podCIDR, operator: In, values: [x]}]}") + valid: "only metadata.name",
	} {
		r := parse(t, spec)[0]
		if got := fmt.Sprint(r.Err, r.SelectorErr); !strings.Contains(got, want) || r.Selects(node) != strings.Contains(spec, has("a")) {
			t.Errorf("%s: got %s", spec, got)
		}
	}
}

func TestWhoDependsOnARange(t *testing.T) {
	const block = "ipv4: 10.0.0.0/16, perNodeHostBits: 8"
	for name, c := range map[string]struct {
		specs []string
		want  bool
	}{
		"its labels have changed":          {[]string{selector(has("other")) + block}, true},
		"another range is likelier":        {[]string{selector(has("other")) + block, block}, false},
		"both ranges could be the source":  {[]string{block, block}, true},
		"the range's blocks are different": {[]string{"ipv4: 10.0.0.0/16, perNodeHostBits: 6"}, false},
	} {
		ranges := parse(t, c.specs...)
		first := ranges[slices.IndexFunc(ranges, func(r *Range) bool { return r.Name == "z" })]
		if got := first.Serves(node, BlocksOf(node), ranges); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestNodeThatJoinedAfterADeletionDependsOnTheSuccessor(t *testing.T) {
	ranges := parse(t, "ipv4: 10.0.0.0/15, perNodeHostBits: 8", "ipv4: 10.0.0.0/16, perNodeHostBits: 8")
	old, later := ranges[0], node.DeepCopy()
	old.DeletionTimestamp, later.CreationTimestamp = new(metav1.Unix(1, 0)), metav1.Unix(2, 0)
	if !old.Serves(node, BlocksOf(node), ranges) || old.Serves(later, BlocksOf(later), ranges) {
		t.Error("only the earlier node should hold the deleted range")
	}
}
