// Package v1alpha1 holds the mooring.dev API: pools of static public addresses,
// and the record that Mooring keeps for each address.
//
// +kubebuilder:object:generate=true
// +groupName=mooring.dev
package v1alpha1
