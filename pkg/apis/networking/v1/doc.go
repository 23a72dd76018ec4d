// Package v1 holds the ClusterCIDR API. Its spec is that of node-ipam-controller; the status is Mooring's.
//
// +kubebuilder:object:generate=true
// +groupName=networking.x-k8s.io
package v1
