package cycle_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/test/virtual"
)

func TestRequestRestoredIntoAnotherClusterTouchesNoInstance(t *testing.T) {
	run(t, 1, neverReadyAfter(1), func(t *testing.T, f fixture) {
		f.CreateRequest("r", "sip")
		f.awaitRequest("r", v1.PhaseScalingUp, "is not Ready")
		backup := f.Request("r")
		time.Sleep(2 * time.Minute)

		other := fixture{Cluster: virtual.NewCluster(t, f.Cloud, "restored")}
		client := other.Mooring.AtlassianV1().CycleNodeRequests(metav1.NamespaceSystem)
		request, err := client.Create(t.Context(), &v1.CycleNodeRequest{ObjectMeta: metav1.ObjectMeta{Name: "r", Finalizers: backup.Finalizers}, Spec: backup.Spec}, metav1.CreateOptions{})
		f.Must(err)
		request.Status = backup.Status
		_, err = client.UpdateStatus(t.Context(), request, metav1.UpdateOptions{})
		f.Must(err)
		other.Start(controllers)
		other.awaitRequest("r", v1.PhaseFailed, "restored from a backup")
		for _, call := range f.Cloud.Calls() {
			if call.Actor == "restored" && call.Mutates {
				t.Errorf("it called %s", call.Action)
			}
		}
	})
}
