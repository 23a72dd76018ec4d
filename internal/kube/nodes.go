package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Nodes is the Node cache that all controllers share, and their one way to change a Node.
type Nodes struct {
	*Cache[*corev1.Node]
	client corev1client.NodeInterface
	rest   rest.Interface
	dryRun bool
}

// ShareNodes returns the shared Node cache.
func ShareNodes(caches *Caches, core corev1client.CoreV1Interface, dryRun bool) *Nodes {
	client := core.Nodes()
	return &Nodes{client: client, rest: core.RESTClient(), dryRun: dryRun, Cache: Share(caches, "nodes", func() cache.TypedSharedIndexInformer[*corev1.Node] {
		return NewInformer(client, &corev1.Node{}, "", trimNode)
	})}
}

// trimNode leaves nothing that a heartbeat changes, other than the resourceVersion.
func trimNode(node *corev1.Node) {
	trimmed := corev1.Node{ObjectMeta: Identity(&node.ObjectMeta), Spec: node.Spec}
	trimmed.Status.Addresses = node.Status.Addresses
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			trimmed.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: c.Status}}
		}
	}
	// Most labels are the same on thousands of nodes.
	trimmed.Labels = make(map[string]string, len(node.Labels))
	for key, value := range node.Labels {
		trimmed.Labels[unique.Make(key).Value()] = unique.Make(value).Value()
	}
	for key, value := range node.Annotations {
		// A pool may choose the key under which its holders' address is written.
		if _, err := netip.ParseAddr(value); err == nil || strings.HasPrefix(key, "mooring.dev/") {
			metav1.SetMetaDataAnnotation(&trimmed.ObjectMeta, key, value)
		}
	}
	*node = trimmed
}

// OnChange is Cache.OnChange without the heartbeats.
func (n *Nodes) OnChange(handle func(before, after *corev1.Node)) cache.DoneChecker {
	return n.Cache.OnChange(func(before, after *corev1.Node) {
		if before == nil || after == nil || !patchBetween(before, after).empty() ||
			before.Spec.ProviderID != after.Spec.ProviderID || !before.DeletionTimestamp.Equal(after.DeletionTimestamp) ||
			!slices.Equal(before.Status.Conditions, after.Status.Conditions) || !slices.Equal(before.Status.Addresses, after.Status.Addresses) {
			handle(before, after)
		}
	})
}

// Fetch reads a Node from the API server, for decisions that a stale cache must not make.
func (n *Nodes) Fetch(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := n.client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	trimNode(node)
	n.Wrote(node)
	return node, nil
}

// CatchUp returns once the cache has every write that preceded the call, other than deletions.
func (n *Nodes) CatchUp(ctx context.Context) error {
	// The list's own version is the whole store's, which a watch on Nodes may not reach for minutes.
	newest := &metav1.ObjectMeta{ResourceVersion: "1"}
	for page := (&metav1.PartialObjectMetadataList{}); ; {
		body, err := n.rest.Get().Resource("nodes").Param("limit", "500").Param("continue", page.Continue).
			SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").DoRaw(ctx)
		if page = (&metav1.PartialObjectMetadataList{}); err == nil {
			err = json.Unmarshal(body, page)
		}
		if err != nil {
			return fmt.Errorf("listing nodes: %w", err)
		}
		for _, item := range page.Items {
			if Newer(&item, newest) {
				newest.ResourceVersion = item.ResourceVersion
			}
		}
		if page.Continue == "" {
			break
		}
	}
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) { return n.Reached(newest.ResourceVersion), nil })
}

// Patch turns before, a cached Node, into after, and writes nothing if they are
// alike. It fails with a conflict if the Node has changed since before, so no
// one else's edit is ever lost.
func (n *Nodes) Patch(ctx context.Context, before, after *corev1.Node) error {
	version := before.ResourceVersion
	// Addresses go first, since a lifted taint tells pods that they are right.
	if !slices.Equal(before.Status.Addresses, after.Status.Addresses) {
		patch := nodePatch{Status: statusPatch{Addresses: &after.Status.Addresses}}
		if err := n.send(ctx, before.Name, &version, patch, "status"); err != nil {
			return err
		}
	}
	if patch := patchBetween(before, after); !patch.empty() {
		return n.send(ctx, before.Name, &version, patch)
	}
	return nil
}

func (n *Nodes) send(ctx context.Context, name string, version *string, patch nodePatch, subresources ...string) error {
	patch.Metadata.ResourceVersion = *version
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	logger := klog.FromContext(ctx)
	if n.dryRun {
		logger.Info("Dry run: would patch a node", "node", klog.KRef("", name), "patch", string(body))
		return nil
	}
	node, err := n.client.Patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{}, subresources...)
	if err != nil {
		return fmt.Errorf("patching node %s: %w", name, err)
	}
	logger.V(2).Info("Patched a node", "node", klog.KRef("", name), "patch", string(body))
	trimNode(node)
	n.Wrote(node)
	*version = node.ResourceVersion
	return nil
}
