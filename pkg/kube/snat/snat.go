// Package snat finds the network plugin's settings under which a pod's traffic does not leave from its node's address.
package snat

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"mooring.dev/mooring/pkg/kube"
)

// OwnInterfaceAnnotation is on a pod that has security groups of its own.
const OwnInterfaceAnnotation = "vpc.amazonaws.com/pod-eni"

// The VPC CNI's variables.
const (
	externalSNAT  = "AWS_VPC_K8S_CNI_EXTERNALSNAT"
	excludedCIDRs = "AWS_VPC_K8S_CNI_EXCLUDE_SNAT_CIDRS"
	enforcingMode = "POD_SECURITY_GROUP_ENFORCING_MODE"
)

// Fault is one setting that keeps pods from using their address.
type Fault struct{ Cause, Fix string }

// Settings is what could be read of the network plugin. The zero value has no fault.
type Settings struct {
	// Faults concern every pod that is not on its host's network.
	Faults []Fault
	// Strict is true if a pod with security groups of its own bypasses its node's interface.
	Strict bool
	// Unknown says which settings could not be read.
	Unknown error

	// unmasqueraded is empty unless ip-masq-agent has a list of its own.
	unmasqueraded []string
}

// Concerns reports whether the network plugin has a say in where the pod's traffic leaves from.
func Concerns(pod *corev1.Pod) bool { return !pod.Spec.HostNetwork }

// FaultsFor returns the faults that concern some of the pods.
func (s Settings) FaultsFor(pods []*corev1.Pod) []Fault {
	if !slices.ContainsFunc(pods, Concerns) {
		return nil
	}
	hasOwnInterface := func(pod *corev1.Pod) bool { return pod.Annotations[OwnInterfaceAnnotation] != "" }
	if s.Strict && slices.ContainsFunc(pods, hasOwnInterface) {
		return append(slices.Clip(s.Faults), Fault{"they have security groups of their own, in strict mode", "set the VPC CNI's " + enforcingMode + " to standard"})
	}
	return s.Faults
}

// Masquerades reports whether ip-masq-agent is known to replace the source of a pod's traffic to that IP.
func (s Settings) Masquerades(destination netip.Addr) bool {
	return len(s.unmasqueraded) > 0 && !slices.ContainsFunc(s.unmasqueraded, func(text string) bool {
		prefix, _ := netip.ParsePrefix(strings.TrimSpace(text))
		return prefix.Contains(destination)
	})
}

// Read reads the DaemonSet of Amazon's VPC CNI, and the ConfigMap of ip-masq-agent.
func Read(ctx context.Context, client kubernetes.Interface) (s Settings) {
	cni, err := client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, "aws-node", metav1.GetOptions{})
	if err == nil {
		err = s.readVPCCNI(cni.Spec.Template.Spec.Containers)
	}
	s.noteUnknown("the DaemonSet aws-node", err)

	agent, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "ip-masq-agent", metav1.GetOptions{})
	var config struct{ NonMasqueradeCIDRs []string }
	if err == nil {
		err = yaml.Unmarshal([]byte(agent.Data["config"]), &config)
	}
	s.noteUnknown("the ConfigMap ip-masq-agent", err)
	s.unmasqueraded = config.NonMasqueradeCIDRs
	s.checkRanges("nonMasqueradeCIDRs in the ConfigMap ip-masq-agent", config.NonMasqueradeCIDRs)
	return s
}

func (s *Settings) noteUnknown(source string, err error) {
	if kube.IgnoreNotFound(err) != nil {
		s.Unknown = errors.Join(s.Unknown, fmt.Errorf("%s: %w", source, err))
	}
}

// readVPCCNI parses each value as the plugin itself does.
func (s *Settings) readVPCCNI(containers []corev1.Container) error {
	external, externalErr := variable(containers, externalSNAT)
	if on, _ := strconv.ParseBool(external); on {
		s.Faults = append(s.Faults, Fault{"the VPC CNI has " + externalSNAT + "=" + external, "turn that off"})
	}
	excluded, excludedErr := variable(containers, excludedCIDRs)
	s.checkRanges("the VPC CNI's "+excludedCIDRs, strings.Split(excluded, ","))
	mode, modeErr := variable(containers, enforcingMode)
	s.Strict = modeErr == nil && mode != "standard"
	return errors.Join(externalErr, excludedErr, modeErr)
}

// variable returns an error if the value is, or may be, in a ConfigMap or a Secret.
func variable(containers []corev1.Container, name string) (value string, err error) {
	for _, container := range containers {
		for _, env := range slices.Backward(container.Env) {
			switch {
			case env.Name != name:
			case env.ValueFrom != nil:
				return "", errors.New(name + " is unknown, because it has valueFrom")
			default:
				return env.Value, nil
			}
		}
		if len(container.EnvFrom) > 0 {
			err = errors.New(name + " is unknown, because it may come from envFrom")
		}
	}
	return "", err
}

func (s *Settings) checkRanges(setting string, ranges []string) {
	for _, text := range ranges {
		// No private range is wider than this. A narrow public one may be a peered network's.
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil && prefix.Addr().Is4() && prefix.Bits() < 4 {
			s.Faults = append(s.Faults, Fault{setting + " has " + prefix.String(), "list only your private ranges there"})
		}
	}
}
