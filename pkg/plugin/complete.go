package plugin

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
)

// argumentKinds has the resource that each word in a command's usage stands for.
var argumentKinds = map[string]schema.GroupVersionResource{
	"NODE":  corev1.SchemeGroupVersion.WithResource("nodes"),
	"POOL":  v1alpha1.SchemeGroupVersion.WithResource("addresspools"),
	"IP":    v1alpha1.SchemeGroupVersion.WithResource("publicaddresses"),
	"GROUP": v1.SchemeGroupVersion.WithResource("nodegroups"),
}

// completeArgument offers the names of the objects that the command's next argument can be.
func (p *plugin) completeArgument(command *cobra.Command, args []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	words := strings.Fields(command.Use)[1:]
	if len(args) >= len(words) && !strings.Contains(command.Use, "...") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	word, _, _ := strings.Cut(strings.Trim(words[min(len(args), len(words)-1)], "[.]"), "|")
	if word == "DIR" {
		return nil, cobra.ShellCompDirectiveFilterDirs
	}
	resource, known := argumentKinds[word]
	if !known || p.connect() != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	list, err := p.metadata.Resource(resource).List(command.Context(), metav1.ListOptions{})
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	for _, object := range list.Items {
		if strings.HasPrefix(object.Name, typed) && !slices.Contains(args, object.Name) {
			names = append(names, object.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
