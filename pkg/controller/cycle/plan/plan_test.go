package plan

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/cloud"
	"mooring.dev/mooring/pkg/controller/cycle/rotation"
)

func TestRequestsNeverShareAGroupAndAllGetTheirTurn(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		var all []*v1.CycleNodeRequest
		for step, open := 0, 1; open > 0 || len(all) < 8; step++ {
			if len(all) < 8 {
				name := fmt.Sprint(r.Uint32())
				request := &v1.CycleNodeRequest{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.Unix(int64(step/4), 0)}}
				request.Spec.NodeGroupsList = []string{fmt.Sprint(r.IntN(5)), fmt.Sprint(r.IntN(5))}
				all = append(all, request)
			}
			switch request := all[r.IntN(len(all))]; {
			case Begun(request):
				request.Status.Phase = v1.PhaseSuccessful
			case Ahead(request, all) == nil:
				request.Status.Phase = v1.PhaseScalingUp
			}
			busy := map[string]bool{}
			open = 0
			for _, request := range all {
				if !request.Status.Phase.Finished() {
					open++
				}
				for _, group := range rotation.RequestGroups(request) {
					if working := request.Status.Phase == v1.PhaseScalingUp; (working && busy[group]) || step > 1000 {
						t.Fatalf("seed %d, step %d: group %s is shared, or a request is stuck", seed, step, group)
					} else if working {
						busy[group] = true
					}
				}
			}
		}
	}
}

func TestNewcomerPrefersTheZone(t *testing.T) {
	group := cloud.Group{Members: map[cloud.InstanceID]cloud.Member{"old": {Zone: "b"}, "x": {Zone: "a"}, "y": {Zone: "b"}}}
	got := fmt.Sprint(Newcomer(group, []string{"old"}, "b"), "/", Newcomer(group, []string{"old", "y"}, "b"), "/", Newcomer(group, []string{"old", "x", "y"}, "b"))
	if got != "y/x/" {
		t.Errorf("got %s", got)
	}
}

func TestTwoNodesOfOneInstanceAreRefused(t *testing.T) {
	fleet := rotation.Fleet{"i": {{ObjectMeta: metav1.ObjectMeta{Name: "real"}}, {ObjectMeta: metav1.ObjectMeta{Name: "impostor"}}}}
	spec := v1.CycleNodeRequestSpec{Groups: v1.Groups{NodeGroupName: "g"}, NodeNames: []string{"impostor"}}
	if _, err := Select(spec, fleet, map[string]cloud.Group{"g": {Members: map[cloud.InstanceID]cloud.Member{"i": {}}}}, nil); fmt.Sprint(err) != "the nodes real and impostor both claim to be instance i" {
		t.Errorf("got %v", err)
	}
}

func TestSortPods(t *testing.T) {
	now := time.Now()
	pods := []corev1.Pod{
		{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{doNotDisrupt: " True"}}},
		{ObjectMeta: metav1.ObjectMeta{Namespace: "ignored"}},
		{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.NewTime(now.Add(time.Second)))}},
		{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.NewTime(now.Add(-time.Second)))}},
		{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}}},
		{Status: corev1.PodStatus{Phase: corev1.PodSucceeded}},
	}
	for method, want := range map[v1.Method][4]int{v1.MethodDrain: {0, 2, 1, 2}, v1.MethodWait: {1, 0, 1, 3}} {
		p := SortPods(pods, v1.CycleSettings{Method: method, IgnoreNamespaces: []string{"ignored"}}, now)
		if got := [4]int{len(p.Undisruptable), len(p.Evictable), len(p.Leaving), len(p.Staying)}; got != want {
			t.Errorf("%s: got %v, want %v", method, got, want)
		}
	}
}
