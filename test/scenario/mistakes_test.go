package scenario

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

func TestRestoredRecordsLeaveAnotherClustersNodesAlone(t *testing.T) {
	harness.Bubble(t, func(t *testing.T) {
		first := harness.New(t, simulator.AWS)
		ip, _ := first.OneHolder()
		second := harness.In(t, first.Cloud, "second")
		client, backup := second.Mooring.MooringV1alpha1().PublicAddresses(), first.Records()[0]
		record, err := client.Create(t.Context(), &v1alpha1.PublicAddress{ObjectMeta: metav1.ObjectMeta{Name: ip}, Spec: backup.Spec}, metav1.CreateOptions{})
		second.Must(err)
		record.Status = backup.Status
		_, err = client.UpdateStatus(t.Context(), record, metav1.UpdateOptions{})
		second.Must(err)
		second.Pool()
		second.Unchanged(func() {
			second.Start()
			second.AwaitPhase(ip, v1alpha1.PhaseForeign)
		})
	})
}
