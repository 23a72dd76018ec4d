package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"mooring.dev/mooring/pkg/controller/cycle/rotation"
)

type pauseResult struct {
	DryRun   bool            `json:"dryRun,omitempty"`
	Requests []pausedRequest `json:"requests"`
}

type pausedRequest struct {
	Name string `json:"name"`
	// Stopped says why it begins no further node, if that is so.
	Stopped string `json:"stopped,omitempty"`
}

func (r *pauseResult) describe(p printer) {
	for _, request := range r.Requests {
		p.line(fmt.Sprintf("Request %s: %s.", request.Name, cmp.Or(request.Stopped, "it goes on")))
	}
	if r.DryRun {
		p.line("This was a dry run: nothing was changed.")
	}
}

// pauseRequests sets spec.paused in each unfinished request for one of the NodeGroup's Auto Scaling groups.
func (p *plugin) pauseRequests(ctx context.Context, args []string, paused, dryRun bool) error {
	if len(args) > 1 {
		return errors.New("--pause and --resume act on a whole group, and take no node")
	}
	group, _, err := p.nodeGroup(ctx, objectName(args[0]))
	if err != nil {
		return err
	}
	client := p.mooring.AtlassianV1().CycleNodeRequests(p.requestNamespace())
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	r, options := &pauseResult{DryRun: dryRun}, metav1.PatchOptions{}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	for _, request := range list.Items {
		if request.Status.Phase.Finished() || !rotation.Overlap(rotation.GroupNames(group.Spec.Groups), rotation.RequestGroups(&request)) {
			continue
		}
		stored, err := client.Patch(ctx, request.Name, types.MergePatchType, fmt.Appendf(nil, `{"spec": {"paused": %t}}`, paused), options)
		if err != nil {
			return err
		}
		if stored.Spec.Paused != paused {
			return fmt.Errorf("request %s is not paused, because the installed CRD has no spec.paused: upgrade the CRDs", request.Name)
		}
		r.Requests = append(r.Requests, pausedRequest{request.Namespace + "/" + request.Name, rotation.WhyStopped(stored)})
	}
	if len(r.Requests) == 0 {
		return fmt.Errorf("NodeGroup %s has no unfinished request in the namespace %s; to keep drift from making one, set its concurrency to 0", group.Name, p.requestNamespace())
	}
	return p.out.print(r)
}
