package dns

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"mooring.dev/mooring/pkg/controller"
	"mooring.dev/mooring/pkg/controller/dns/plan"
	"mooring.dev/mooring/pkg/kube"
)

var gatewayResource = schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "gateways"}

// gateway is the part of a Gateway API Gateway that the controller reads.
type gateway struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		Addresses []struct {
			// Type is IPAddress if empty.
			Type  string `json:"type"`
			Value string `json:"value"`
		} `json:"addresses"`
	} `json:"status"`
}

func shareGateways(env *controller.Env) *kube.Cache[*unstructured.Unstructured] {
	return kube.Share(env.Caches, gatewayResource.GroupResource().String(), func() cache.TypedSharedIndexInformer[*unstructured.Unstructured] {
		return kube.NewInformer(env.Dynamic.Resource(gatewayResource), &unstructured.Unstructured{}, "", func(g *unstructured.Unstructured) {
			g.SetAnnotations(trimMeta(&metav1.ObjectMeta{Annotations: g.GetAnnotations()}).Annotations)
			g.SetManagedFields(nil)
			unstructured.RemoveNestedField(g.Object, "spec")
			unstructured.RemoveNestedField(g.Object, "status", "listeners")
		})
	})
}

// gatewaySource skips the addresses of other types, which only the Gateway's own controller understands.
func gatewaySource(object *unstructured.Unstructured) (*metav1.ObjectMeta, plan.Source) {
	var g gateway
	// The metadata comes first and always fits. A status that does not leaves no address.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &g)
	source := sourceFromAnnotations(kindGateway, &g.Metadata)
	for _, address := range g.Status.Addresses {
		switch address.Type {
		case "", "IPAddress":
			addTarget(&source, address.Value, "")
		case "Hostname":
			addTarget(&source, "", address.Value)
		}
	}
	return &g.Metadata, source
}
