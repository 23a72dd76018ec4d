// Package v1 holds NodeGroup and CycleNodeRequest. Their specs are those of
// cyclops, with maintenance windows added; most of their status is Mooring's.
//
// +kubebuilder:object:generate=true
// +groupName=atlassian.com
package v1
