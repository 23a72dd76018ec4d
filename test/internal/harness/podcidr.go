package harness

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RangeYAML is the manifest of a ClusterCIDR with these fields of spec.
func RangeYAML(name string, spec ...string) []byte {
	return fmt.Appendf(nil, "apiVersion: networking.x-k8s.io/v1\nkind: ClusterCIDR\nmetadata: {name: %s}\nspec: {%s}\n", name, strings.Join(spec, ", "))
}

// Range applies a ClusterCIDR with these fields of spec.
func (f *Fixture) Range(name string, spec ...string) {
	f.TB.Helper()
	f.Must(f.Apply(f.TB.Context(), RangeYAML(name, spec...)))
}

// DeleteRange asks for a ClusterCIDR's deletion.
func (f *Fixture) DeleteRange(name string) {
	f.TB.Helper()
	f.Must(f.Mooring.NetworkingV1().ClusterCIDRs().Delete(f.TB.Context(), name, metav1.DeleteOptions{}))
}

// AwaitRange waits until a ClusterCIDR's status reads "USED/TOTAL REASON", or "gone".
func (f *Fixture) AwaitRange(name, want string) {
	f.TB.Helper()
	f.Eventually(func() error {
		r, err := f.Mooring.NetworkingV1().ClusterCIDRs().Get(f.TB.Context(), name, metav1.GetOptions{})
		got := fmt.Sprint(err)
		if apierrors.IsNotFound(err) {
			got = "gone"
		} else if err == nil && len(r.Status.Conditions) > 0 {
			got = fmt.Sprintf("%d/%d %s", r.Status.Used, r.Status.Total, r.Status.Conditions[0].Reason)
		}
		if got != want {
			return fmt.Errorf("range %s is %q, not %q", name, got, want)
		}
		return nil
	})
}

// AwaitPodCIDRs waits until a Node has pod CIDRs, and fails unless they are these.
func (f *Fixture) AwaitPodCIDRs(name string, want ...string) {
	f.TB.Helper()
	f.Until("node "+name+" has a pod CIDR", func() bool { return f.Node(name).Spec.PodCIDR != "" })
	if got := f.Node(name).Spec.PodCIDRs; !slices.Equal(got, want) {
		f.TB.Fatalf("node %s has %v, not %v", name, got, want)
	}
}

// AwaitAllPodCIDRs waits until every Node has a pod CIDR, and fails if two overlap.
func (f *Fixture) AwaitAllPodCIDRs() {
	f.TB.Helper()
	f.Eventually(func() error {
		blocks, err := f.PodCIDRs(f.TB.Context())
		for name, own := range blocks {
			if own == nil {
				return fmt.Errorf("node %s has no pod CIDR", name)
			}
		}
		return err
	})
}
