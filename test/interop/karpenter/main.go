// Command karpenter is the real Karpenter controllers, with a cloud provider that launches
// instances in Mooring's simulator. It is a module of its own, since it needs other versions of client-go.
package main

import (
	"os"

	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/operator"
)

func main() {
	ctx, op := operator.NewOperator()
	cloud := provider{url: os.Getenv("INSTANCES_URL")}
	cluster := state.NewCluster(op.Clock, op.GetClient(), cloud)
	op.WithControllers(ctx, controllers.NewControllers(ctx, op.Manager, op.Clock, op.GetClient(), op.EventRecorder, cloud, cloud, cluster, op.InstanceTypeStore)...).Start(ctx)
}
