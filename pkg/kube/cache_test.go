package kube

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"mooring.dev/mooring/test/memapi"
	"mooring.dev/mooring/test/memhttp"
)

func TestAnIndexFollowsOwnWritesBeforeAndAfterTheWatchDeliversThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := memapi.New()
		client := kubernetes.NewForConfigOrDie(&rest.Config{Host: "http://127.0.0.1:1", Transport: memhttp.Transport(api), QPS: -1}).CoreV1().Nodes()
		nodes := NewCache(NewInformer(client, &corev1.Node{}, "", func(*corev1.Node) {}))
		byRole := nodes.AddIndex("role", func(node *corev1.Node) []string { return []string{node.Labels["role"]} })
		go nodes.Run(t.Context())
		synctest.Wait()
		api.LagWatches("nodes", time.Second)

		node := func(name, role string) *corev1.Node {
			return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"role": role}}}
		}
		wrote := func(stored *corev1.Node, err error) {
			if err != nil {
				t.Fatal(err)
			}
			nodes.Wrote(stored)
		}
		check := func(want map[string][]string) {
			t.Helper()
			for _, when := range []string{"before", "after"} {
				for role, names := range want {
					var got []string
					for _, node := range byRole.Get(role) {
						got = append(got, node.Name)
					}
					if slices.Sort(got); !slices.Equal(got, names) || len(nodes.List()) != 2 {
						t.Errorf("%s the watch, %s has %v of %d nodes, want %v of 2", when, role, got, len(nodes.List()), names)
					}
				}
				time.Sleep(time.Minute)
			}
		}
		wrote(client.Create(t.Context(), node("a", "sip"), metav1.CreateOptions{}))
		wrote(client.Create(t.Context(), node("b", "sip"), metav1.CreateOptions{}))
		check(map[string][]string{"sip": {"a", "b"}, "mail": nil})
		wrote(client.Update(t.Context(), node("a", "web"), metav1.UpdateOptions{}))
		wrote(client.Update(t.Context(), node("a", "mail"), metav1.UpdateOptions{}))
		check(map[string][]string{"sip": {"b"}, "web": nil, "mail": {"a"}})
	})
}
