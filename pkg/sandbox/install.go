package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"mooring.dev/mooring/deploy"
	"mooring.dev/mooring/pkg/simulator"
)

// Install applies the shipped CRDs and manifests, less the files whose names are in except.
// No kubelet runs here, so the Deployment starts nothing.
func (p *ControlPlane) Install(ctx context.Context, except ...string) error {
	crds, err := deploy.Glob("crds", "*_*.yaml")
	roles, errRoles := deploy.Glob("manifests", "rbac*.yaml")
	if err := errors.Join(err, errRoles); err != nil {
		return err
	}
	files := slices.Concat([]string{"manifests/namespace.yaml"}, crds, roles, []string{"manifests/deployment.yaml"})
	for _, file := range files {
		if slices.Contains(except, path.Base(file)) {
			continue
		}
		content, err := deploy.Files.ReadFile(file)
		if err == nil {
			err = p.Apply(ctx, content)
		}
		if err != nil {
			return fmt.Errorf("applying %s: %w", file, err)
		}
	}
	return nil
}

// Apply applies YAML documents under strict validation, and waits until a CRD among them is served.
func (p *ControlPlane) Apply(ctx context.Context, documents []byte) error {
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(documents), 4096)
	for {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if object.Object == nil {
			continue
		}
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		client := p.Dynamic.Resource(resource).Namespace(object.GetNamespace())
		if _, err := client.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "sandbox", Force: true}); err != nil {
			return err
		}
		if object.GetKind() == "CustomResourceDefinition" {
			if err := p.awaitServed(ctx, object); err != nil {
				return err
			}
		}
	}
}

func (p *ControlPlane) awaitServed(ctx context.Context, crd *unstructured.Unstructured) error {
	plural, group, _ := strings.Cut(crd.GetName(), ".")
	return Await(ctx, time.Minute, func() error {
		var served metav1.APIGroup
		client := p.Kube.Discovery().RESTClient()
		if err := client.Get().AbsPath("/apis", group).Do(ctx).Into(&served); err != nil {
			return err
		}
		return client.Get().AbsPath("/apis", served.PreferredVersion.GroupVersion, plural).Do(ctx).Error()
	})
}

// ServiceAccountKubeconfig writes a kubeconfig for a ServiceAccount in Mooring's namespace, and returns its path.
func (p *ControlPlane) ServiceAccountKubeconfig(ctx context.Context, name string) (string, error) {
	const month = 30 * 24 * 60 * 60
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(month))}}
	request, err := p.Kube.CoreV1().ServiceAccounts(Namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	file := filepath.Join(p.dir, name+".kubeconfig")
	return file, p.writeKubeconfig(file, request.Status.Token, Namespace)
}

// ShippedActions returns the actions that the files in deploy/iam allow on a cloud.
func ShippedActions(kind simulator.Kind) ([]string, error) { return ActionsFor(kind, "*") }

// ActionsFor is ShippedActions for one controller.
func ActionsFor(kind simulator.Kind, controller string) ([]string, error) {
	return deploy.Actions(deploy.Files, string(kind), controller)
}
