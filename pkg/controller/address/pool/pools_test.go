package pool

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/cloud"
)

func TestIndexFindsWhatTryingEveryPoolWould(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		pairs := func() map[string]string {
			pairs := map[string]string{}
			for range random.IntN(3) {
				pairs[fmt.Sprint("k", random.IntN(3))] = []string{"", "a", "b"}[random.IntN(3)]
			}
			return pairs
		}
		var objects []*v1alpha1.AddressPool
		for i := range 12 {
			objects = append(objects, randomPool(random, fmt.Sprint("p", i), pairs))
		}
		pools := CompileAll(objects, nil)
		for range 20 {
			node, address := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: pairs()}}, &cloud.Address{IP: ip(random.IntN(3)), Tags: pairs()}
			selecting := slices.DeleteFunc(slices.Clone(pools.All), func(p *Pool) bool { return !p.Selects(node) })
			matching := slices.DeleteFunc(slices.Clone(pools.All), func(p *Pool) bool { return !p.Matches(address) })
			if !slices.Equal(pools.Selecting(node), selecting) || !slices.Equal(pools.Matching(address), matching) {
				t.Fatalf("seed %d: the index is wrong for the labels %v or the address %+v", seed, node.Labels, address)
			}
		}
	}
}

func randomPool(random *rand.Rand, name string, pairs func() map[string]string) *v1alpha1.AddressPool {
	spec := v1alpha1.AddressPoolSpec{Priority: random.Int32N(3)}
	spec.NodeSelector.MatchLabels, spec.AddressSelector.MatchTags = map[string]v1alpha1.LabelValue{}, map[string]v1alpha1.TagValue{}
	for key, value := range pairs() {
		spec.NodeSelector.MatchLabels[key] = v1alpha1.LabelValue(value)
	}
	for key, value := range pairs() {
		operator := []metav1.LabelSelectorOperator{metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn}[random.IntN(2)]
		spec.NodeSelector.MatchExpressions = append(spec.NodeSelector.MatchExpressions,
			v1alpha1.LabelRequirement{Key: v1alpha1.QualifiedName(key), Operator: operator, Values: []v1alpha1.LabelValue{"a", v1alpha1.LabelValue(value)}})
	}
	for key, value := range pairs() {
		spec.AddressSelector.MatchTags[key] = v1alpha1.TagValue(value)
	}
	for n := range random.IntN(3) {
		spec.AddressSelector.Addresses = append(spec.AddressSelector.Addresses, v1alpha1.IPv4(ip(n).String()))
	}
	return &v1alpha1.AddressPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
}

func TestRecompileFollowsEachKindOfChange(t *testing.T) {
	for name, c := range map[string]struct {
		edit  func(*v1alpha1.AddressPool)
		alike bool
	}{
		"counts":        {func(p *v1alpha1.AddressPool) { p.Status.Free++ }, true},
		"an annotation": {func(p *v1alpha1.AddressPool) { p.Annotations = map[string]string{"a": "b"} }, false},
		"the spec":      {func(p *v1alpha1.AddressPool) { p.Generation++ }, false},
		"a namesake":    {func(p *v1alpha1.AddressPool) { p.UID = "new" }, false},
	} {
		specs := []*v1alpha1.AddressPool{{ObjectMeta: metav1.ObjectMeta{Name: "main", UID: "main"}}}
		before, edited := CompileAll(specs, nil), specs[0].DeepCopy()
		c.edit(edited)
		after := before.Recompile([]*v1alpha1.AddressPool{edited}, nil)
		if after.SameDecisions(before) != c.alike || after.Get("main").AddressPool != edited || before.Get("main").AddressPool != specs[0] {
			t.Errorf("%s: got %+v", name, after.All[0])
		}
	}
}

func ip(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}) }
