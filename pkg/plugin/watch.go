package plugin

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"

	"mooring.dev/mooring/pkg/kube"
)

// watchObject sends each state of an object until ctx ends, and nil when it is deleted.
func watchObject[T kube.Object, List runtime.Object](ctx context.Context, client kube.Source[List], object T) <-chan T {
	objects := kube.NewCache(kube.NewInformer(client, object, "metadata.name="+object.GetName(), func(T) {}))
	changes := make(chan T)
	objects.OnChange(func(_, after T) {
		select {
		case changes <- after:
		case <-ctx.Done():
		}
	})
	go objects.Run(ctx)
	return changes
}
