package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/simulator"
)

const mailFleet = `
apiVersion: mooring.dev/v1alpha1
kind: AddressPool
metadata: {name: mail}
spec:
  nodeSelector: {matchLabels: {role: mail}}
  addressSelector: {matchTags: {pool: mail}}
---
apiVersion: atlassian.com/v1
kind: NodeGroup
metadata: {name: mail}
spec:
  nodeGroupName: mail
  nodeSelector: {matchLabels: {role: mail}}
  cycleSettings: {method: Drain, concurrency: 1}
`

// release adds a version of the template mail. The first comes with a group of three, which has no address to spare and no room to grow.
func (w *world) release(ctx context.Context) error {
	if !w.hasGroups() {
		return errors.New("nodes cannot be replaced on this cloud")
	}
	version := w.templateVersion.Add(1)
	if w.Cloud.SetTemplate("mail", simulator.Template{Latest: int(version), Default: 1}); version > 1 {
		return nil
	}
	for range 3 {
		w.Cloud.Reserve(simulator.Address{Tags: map[string]string{"pool": "mail"}})
	}
	w.Cloud.AddGroup(simulator.Group{Name: "mail", Min: 3, Desired: 3, Max: 3, Launch: simulator.Launch{Template: "mail", Version: "$Latest"}})
	return w.Apply(ctx, []byte(mailFleet))
}

func (w *world) mailHolders(ctx context.Context) (map[string]string, error) {
	holders, err := w.Holders(ctx)
	maps.DeleteFunc(holders, func(node, _ string) bool { return !strings.HasPrefix(node, "mail-") })
	if err == nil && len(holders) != 3 {
		err = fmt.Errorf("the holders are %v", holders)
	}
	return holders, err
}

func (w *world) cycleStory() []step {
	var before map[string]string
	var request v1.CycleNodeRequest
	return []step{{
		title: "An Auto Scaling group of three takes a pool of three addresses.",
		act:   w.release,
		check: func(ctx context.Context) (err error) {
			before, err = w.mailHolders(ctx)
			return err
		},
		show: func(ctx context.Context) error { return w.showAddresses(ctx, os.Stdout) },
	}, {
		title: "Its launch template gets a new version. Each node is replaced, and the same three addresses come out.",
		act:   w.release,
		check: func(ctx context.Context) error {
			requests, err := w.Mooring.AtlassianV1().CycleNodeRequests(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
			if err != nil || len(requests.Items) != 1 || requests.Items[0].Status.Phase != v1.PhaseSuccessful {
				return cmp.Or(err, fmt.Errorf("the requests are %+v", requests.Items))
			}
			request = requests.Items[0]
			want := map[string]string{"mail-4": before["mail-1"], "mail-5": before["mail-2"], "mail-6": before["mail-3"]}
			after, err := w.mailHolders(ctx)
			if group := w.Cloud.Groups()[0]; err == nil && (!maps.Equal(after, want) || slices.ContainsFunc(group.Members, func(m simulator.Member) bool { return m.Launch.Version != "2" })) {
				err = fmt.Errorf("the holders are %v, not %v, in %+v", after, want, group)
			}
			return err
		},
		show: func(ctx context.Context) error {
			fmt.Println("  ", request.Annotations["reason"])
			return w.showAddresses(ctx, os.Stdout)
		},
	}}
}
