package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"mooring.dev/mooring/pkg/cloud"
)

// launchDrift returns how a member differs from what its group would launch now, or "".
// The caller must have resolved $Latest and $Default in the group.
func launchDrift(group cloud.Group, has cloud.Launch) (drift string) {
	wanted := slices.DeleteFunc(slices.Clone(group.Overrides), func(o cloud.Launch) bool { return o.InstanceType != "" && o.InstanceType != has.InstanceType })
	if len(wanted) == 0 {
		wanted = []cloud.Launch{group.Launch}
	}
	for _, want := range wanted {
		if drift = difference(has, want); drift == "" {
			break
		}
	}
	return drift
}

func difference(has, want cloud.Launch) string {
	sameTemplate := has.TemplateID == want.TemplateID
	if has.TemplateID == "" || want.TemplateID == "" {
		sameTemplate = has.TemplateName == want.TemplateName && (has.Version == "") == (want.Version == "")
	}
	switch {
	case want.Configuration == "" && want.Version == "":
		// What the group would launch is unknown, so a replacement might be no different.
		return ""
	case has.Configuration != want.Configuration || !sameTemplate:
		return fmt.Sprintf("it has %s, and its group %s", describe(has), describe(want))
	case has.Version != want.Version && !strings.HasPrefix(has.Version, "$"):
		return fmt.Sprintf("it has %s, and its group version %s", describe(has), want.Version)
	case strings.HasPrefix(has.Image, "ami-") && strings.HasPrefix(want.Image, "ami-") && has.Image != want.Image:
		return fmt.Sprintf("it has image %s, and its group %s", has.Image, want.Image)
	default:
		return ""
	}
}

func describe(launch cloud.Launch) string {
	switch {
	case launch.Version != "":
		return fmt.Sprintf("launch template %s version %s", cmp.Or(launch.TemplateName, launch.TemplateID), launch.Version)
	case launch.Configuration != "":
		return "launch configuration " + launch.Configuration
	default:
		return "no launch template or configuration"
	}
}

// DaemonDrift says, by node, which running pods of OnDelete DaemonSets are behind their newest revision.
func DaemonDrift(daemonSets []*appsv1.DaemonSet, revisions []*appsv1.ControllerRevision, pods []*corev1.Pod) map[string][]string {
	const hash = appsv1.DefaultDaemonSetUniqueLabelKey
	newest := map[types.UID]*appsv1.ControllerRevision{}
	for _, set := range daemonSets {
		if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType && set.DeletionTimestamp == nil {
			newest[set.UID] = &appsv1.ControllerRevision{}
		}
	}
	for _, revision := range revisions {
		if owner := metav1.GetControllerOfNoCopy(revision); owner != nil && newest[owner.UID] != nil && revision.Revision > newest[owner.UID].Revision {
			newest[owner.UID] = revision
		}
	}
	drift := map[string][]string{}
	for _, pod := range pods {
		owner := metav1.GetControllerOfNoCopy(pod)
		if owner == nil || newest[owner.UID] == nil || pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
			continue
		}
		if has, want := pod.Labels[hash], newest[owner.UID].Labels[hash]; has != want && has != "" && want != "" {
			drift[pod.Spec.NodeName] = append(drift[pod.Spec.NodeName], fmt.Sprintf("its pod of DaemonSet %s/%s has revision %s, and the newest is %s", pod.Namespace, owner.Name, has, want))
		}
	}
	for _, reasons := range drift {
		slices.Sort(reasons)
	}
	return drift
}
