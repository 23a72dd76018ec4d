package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kwok "sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

var (
	capacity = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110"), corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi")}
	offering = map[string]string{v1.CapacityTypeLabelKey: v1.CapacityTypeOnDemand, corev1.LabelTopologyZone: "eu-west-1a"}
	hardware = map[string]string{corev1.LabelInstanceTypeStable: "simulated", corev1.LabelArchStable: "amd64", corev1.LabelOSStable: "linux"}
)

// provider has one instance type. The test serves url, and describes each instance by the Node that it registers.
type provider struct{ url string }

// call sends a Node, and returns those that the answer lists.
func (p provider) call(ctx context.Context, method string, node corev1.Node) (claims []*v1.NodeClaim, err error) {
	body, err := json.Marshal(node)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, p.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var nodes []corev1.Node
	if err := json.NewDecoder(response.Body).Decode(&nodes); err != nil {
		return nil, fmt.Errorf("%s: %w", response.Status, err)
	}
	for _, node := range nodes {
		claims = append(claims, &v1.NodeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels},
			Status:     v1.NodeClaimStatus{ProviderID: node.Spec.ProviderID, Capacity: capacity, Allocatable: capacity},
		})
	}
	return claims, nil
}

func (p provider) Create(ctx context.Context, claim *v1.NodeClaim) (*v1.NodeClaim, error) {
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: claim.Name, Labels: maps.Clone(claim.Labels)}}
	maps.Copy(node.Labels, offering)
	maps.Copy(node.Labels, hardware)
	node.Spec.Taints = slices.Concat(claim.Spec.Taints, claim.Spec.StartupTaints, []corev1.Taint{v1.UnregisteredNoExecuteTaint})
	claims, err := p.call(ctx, http.MethodPost, node)
	if err != nil {
		return nil, err
	}
	return claims[0], nil
}

func (p provider) Delete(ctx context.Context, claim *v1.NodeClaim) error {
	_, err := p.Get(ctx, claim.Status.ProviderID)
	if err == nil {
		_, err = p.call(ctx, http.MethodDelete, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: claim.Name}})
	}
	return err
}

func (p provider) Get(ctx context.Context, providerID string) (*v1.NodeClaim, error) {
	claims, err := p.List(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(claims, func(c *v1.NodeClaim) bool { return c.Status.ProviderID == providerID }); i >= 0 {
		return claims[i], nil
	}
	return nil, cloudprovider.NewNodeClaimNotFoundError(errors.New("the instance has ended"))
}

func (p provider) List(ctx context.Context) ([]*v1.NodeClaim, error) {
	return p.call(ctx, http.MethodGet, corev1.Node{})
}

func (provider) GetInstanceTypes(context.Context, *v1.NodePool) ([]*cloudprovider.InstanceType, error) {
	requirements := scheduling.NewLabelRequirements(hardware)
	requirements.Add(scheduling.NewLabelRequirements(offering).Values()...)
	return []*cloudprovider.InstanceType{{
		Name: hardware[corev1.LabelInstanceTypeStable], Requirements: requirements, Capacity: capacity, Overhead: &cloudprovider.InstanceTypeOverhead{},
		Offerings: cloudprovider.Offerings{{Requirements: scheduling.NewLabelRequirements(offering), Price: 1, Available: true}},
	}}, nil
}

// IsDrifted leaves drift to Karpenter, which compares each node with its NodePool.
func (provider) IsDrifted(context.Context, *v1.NodeClaim) (cloudprovider.DriftReason, error) {
	return "", nil
}

func (provider) RepairPolicies() []cloudprovider.RepairPolicy { return nil }

func (provider) Name() string { return "simulator" }

// GetSupportedNodeClasses borrows the class that Karpenter ships for its own tests.
func (provider) GetSupportedNodeClasses() []status.Object {
	return []status.Object{&kwok.KWOKNodeClass{}}
}
