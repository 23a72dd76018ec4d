package gcp

import (
	"testing"

	"mooring.dev/mooring/pkg/cloud"
)

func TestEachStatusOfAVMHasItsState(t *testing.T) {
	for state, statuses := range map[cloud.InstanceState][]string{
		cloud.InstanceRunning: {"RUNNING"},
		cloud.InstancePending: {"PROVISIONING", "STAGING", "REPAIRING"},
		cloud.InstanceStopped: {"STOPPING", "STOPPED", "SUSPENDING", "SUSPENDED", "DEPROVISIONING", "TERMINATED"},
	} {
		for _, status := range statuses {
			if got := stateOf(status); got != state {
				t.Errorf("%s counts as %v, not as %v", status, got, state)
			}
		}
	}
}
