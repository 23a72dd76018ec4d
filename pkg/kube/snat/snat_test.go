package snat

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheVPCCNIsSettingsAreReadAsItReadsThem(t *testing.T) {
	plain := &corev1.Pod{}
	onHost := &corev1.Pod{Spec: corev1.PodSpec{HostNetwork: true}}
	ownGroups := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{OwnInterfaceAnnotation: "[]"}}}
	for _, test := range []struct {
		variable       corev1.EnvVar
		pod            *corev1.Pod
		fault, unknown bool
	}{
		{variable: corev1.EnvVar{Name: externalSNAT, Value: "1"}, pod: plain, fault: true},
		{variable: corev1.EnvVar{Name: externalSNAT, Value: "True"}, pod: plain, fault: true},
		{variable: corev1.EnvVar{Name: externalSNAT, Value: "true"}, pod: onHost},
		{variable: corev1.EnvVar{Name: externalSNAT, Value: "yes"}, pod: plain},
		{variable: corev1.EnvVar{Name: externalSNAT, ValueFrom: &corev1.EnvVarSource{}}, pod: plain, unknown: true},
		{variable: corev1.EnvVar{Name: enforcingMode, Value: "standard"}, pod: ownGroups},
		{variable: corev1.EnvVar{Name: enforcingMode, Value: "Standard"}, pod: ownGroups, fault: true},
		{variable: corev1.EnvVar{Name: enforcingMode, ValueFrom: &corev1.EnvVarSource{}}, pod: ownGroups, unknown: true},
		{variable: corev1.EnvVar{Name: excludedCIDRs, Value: "10.0.0.0/8, 0.0.0.0/0"}, pod: plain, fault: true},
	} {
		var s Settings
		err := s.readVPCCNI([]corev1.Container{{Env: []corev1.EnvVar{test.variable}}})
		if faults := s.FaultsFor([]*corev1.Pod{test.pod}); (len(faults) > 0) != test.fault || (err != nil) != test.unknown {
			t.Errorf("%+v: got %v and %v", test.variable, faults, err)
		}
	}
}
