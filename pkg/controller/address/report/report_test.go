package report_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/controller/address/report"
	"mooring.dev/mooring/test/world"
)

func TestUnselectedNodeChangesNoPoolsStatus(t *testing.T) {
	w := world.New()
	w.Spec().NodeSelector.MatchLabels = map[string]v1alpha1.LabelValue{"x": "y"}
	w.Address(1)
	before := report.Make(w.Plan()).Pools["main"].Status(&v1alpha1.AddressPoolStatus{}, w.Now)
	w.Node("a")
	if after := report.Make(w.Plan()).Pools["main"].Status(&before, w.Now); !equality.Semantic.DeepEqual(before, after) {
		t.Errorf("the status went from %+v to %+v", before, after)
	}
}
