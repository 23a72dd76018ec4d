package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/cli-runtime/pkg/resource"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	"mooring.dev/mooring/pkg/kube"
)

// proposePools puts the files' pools into the snapshot, as the API server would
// default and validate them. It reports whether they may select addresses that have no record.
func (p *plugin) proposePools(ctx context.Context, s *snapshot, files *resource.FilenameOptions) (newAddresses bool, err error) {
	switch {
	case len(files.Filenames) == 0:
		return false, errors.New("usage: kubectl mooring plan -f FILE")
	case s.noPoolCRD:
		return false, errors.New("the CRD addresspools.mooring.dev is not installed: apply deploy/crds")
	}
	infos, err := resource.NewLocalBuilder().Unstructured().FilenameParam(false, files).Flatten().Do().Infos()
	if err != nil {
		return false, err
	}
	found := false
	for _, info := range infos {
		object, ok := info.Object.(*unstructured.Unstructured)
		if !ok || object.GetKind() != "AddressPool" {
			if err := p.checkKind(info.Object.GetObjectKind().GroupVersionKind()); err != nil {
				return false, fmt.Errorf("%s: %w", info.Source, err)
			}
			continue
		}
		found = true
		i := slices.IndexFunc(s.pools, func(pool *v1alpha1.AddressPool) bool { return pool.Name == object.GetName() })
		if i < 0 {
			i, s.pools = len(s.pools), append(s.pools, &v1alpha1.AddressPool{})
		}
		pool, err := p.admit(ctx, object, s.pools[i])
		if err != nil {
			return false, fmt.Errorf("%s: %w", info.Source, err)
		}
		newAddresses = newAddresses || s.pools[i].Status.ObservedGeneration != s.pools[i].Generation ||
			!equality.Semantic.DeepEqual(s.pools[i].Spec.AddressSelector, pool.Spec.AddressSelector)
		s.pools[i] = pool
	}
	if !found {
		return false, fmt.Errorf("no AddressPool in %s", strings.Join(files.Filenames, ", "))
	}
	return newAddresses, nil
}

// checkKind refuses a kind that the API server does not know, as kubectl does. It may be a misspelt AddressPool.
func (p *plugin) checkKind(kind schema.GroupVersionKind) error {
	served, err := p.kube.Discovery().ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if kube.IgnoreNotFound(err) != nil {
		return err
	}
	if err != nil || !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind.Kind }) {
		return &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
	}
	return nil
}

// admit does what kubectl apply would, as a dry run. live has no name if the pool is new.
func (p *plugin) admit(ctx context.Context, object *unstructured.Unstructured, live *v1alpha1.AddressPool) (pool *v1alpha1.AddressPool, err error) {
	client, dryRun := p.dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource("addresspools")), []string{metav1.DryRunAll}
	object.SetResourceVersion("")
	object.SetUID("")
	if live.Name == "" {
		object, err = client.Create(ctx, object, metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	} else {
		var patch []byte
		if patch, err = applyPatch(object, live); err == nil {
			object, err = client.Patch(ctx, live.Name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
		}
	}
	if err != nil {
		return nil, err
	}
	pool = &v1alpha1.AddressPool{}
	return pool, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, pool)
}

// applyPatch removes only the fields that an earlier apply set, and keeps those from an edit or a patch.
func applyPatch(object *unstructured.Unstructured, live *v1alpha1.AddressPool) ([]byte, error) {
	wanted, wantedErr := object.MarshalJSON()
	current, currentErr := json.Marshal(live)
	if err := errors.Join(wantedErr, currentErr); err != nil {
		return nil, err
	}
	return jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(live.Annotations[corev1.LastAppliedConfigAnnotation]), wanted, current)
}
