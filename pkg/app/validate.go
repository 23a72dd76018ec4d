package app

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"mooring.dev/mooring/pkg/cloud/providers"
)

type complaints []error

func (c *complaints) check(ok bool, flag, requirement string) {
	if !ok {
		*c = append(*c, fmt.Errorf("--%s must be %s", flag, requirement))
	}
}

const maxWorkers = 1000

// Validate names every setting that is out of range.
func (o *Options) Validate() error {
	var problems complaints
	check := problems.check
	oneOf := func(value Word, flag string, choices ...string) {
		check(slices.Contains(choices, string(value)), flag, fmt.Sprintf("%s, not %q", strings.Join(choices, " or "), value))
	}
	oneOf(o.Cloud.Name, "cloud", providers.Names()...)
	oneOf(o.LeaderElection.ResourceLock, "leader-elect-resource-lock", "leases")
	oneOf(o.Logging.Format, "logging-format", "text", "json")
	check(o.Workers >= 1 && o.Workers <= maxWorkers, "workers", fmt.Sprintf("between 1 and %d", maxWorkers))
	check(o.Kubernetes.QPS != 0, "kube-api-qps", "positive, or negative for no limit")
	check(o.Kubernetes.Burst > 0, "kube-api-burst", "positive")
	check(o.Cloud.QPS >= 0, "cloud-qps", "positive")
	check(o.Cloud.Burst >= 0, "cloud-burst", "positive")
	check(o.Address.ResyncPeriod >= 100*time.Millisecond, "resync-period", "at least 100ms")
	check(o.Cloud.SettleTime == 0 || o.Cloud.SettleTime >= 100*time.Millisecond, "cloud-settle-time", "at least 100ms")
	for _, key := range o.Address.LeavingTaints {
		check(len(content.IsLabelKey(key)) == 0, "leaving-taints", fmt.Sprintf("taint keys alone, not %q", key))
	}

	if o.DNS.Provider != "" {
		oneOf(o.DNS.Provider, "dns-provider", providers.DNSNames()...)
	}
	check(o.DNS.ResyncPeriod >= 100*time.Millisecond || len(o.DNS.Zones) == 0, "dns-resync-period", "at least 100ms")
	check(len(o.Kubernetes.ClusterName) <= 253 || len(o.DNS.Zones) == 0, "cluster-name", "at most 253 characters")

	lease := o.LeaderElection
	// A Lease stores whole seconds, and the rest would be cut off.
	check(lease.LeaseDuration.Truncate(time.Second) > lease.RenewDeadline, "leader-elect-lease-duration", "longer, in whole seconds, than --leader-elect-renew-deadline")
	check(lease.RetryPeriod > 0 && lease.RenewDeadline > lease.RetryPeriod*6/5, "leader-elect-renew-deadline", "more than 1.2 times --leader-elect-retry-period")

	enabled, err := enabledControllers(o)
	if runs(enabled, "drift") || runs(enabled, "cycle") {
		o.validateRotation(&problems)
	}
	if o.Notify.URL != "" {
		oneOf(o.Notify.Format, "notify-format", "slack", "json")
		// The URL is a secret, so the message does not repeat it.
		check(isWebURL(o.Notify.url()), "notify-url", "a URL that begins with https:// or http://, has a host, and has no spaces or quotes")
		check(err != nil || runs(enabled, "notify") || slices.Contains(o.Controllers.lower(), "-notify"), "controllers", "a list that has notify, since --notify-url is set")
	}
	return errors.Join(append(problems, err)...)
}

func isWebURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && (parsed.Scheme == "https" || parsed.Scheme == "http") && parsed.Hostname() != "" && !strings.ContainsAny(text, ` "`)
}

func (o *Options) validateRotation(problems *complaints) {
	check := problems.check
	check(o.Drift.CheckInterval >= 100*time.Millisecond, "drift-check-interval", "at least 100ms")
	check(o.Drift.WaitInterval >= 0, "drift-wait-interval", "zero or more")
	check(o.Drift.ScrapeInterval >= time.Second, "prometheus-scrape-interval", "at least 1s")
	check(o.Cycle.BootTimeout >= time.Second, "cycle-boot-timeout", "at least 1s")
	address, err := url.Parse(o.Drift.PrometheusAddress)
	check(o.Drift.PrometheusAddress == "" || (err == nil && address.Host != ""), "prometheus-address", "a URL such as http://prometheus:9090")
	namespaces := func(flag string, names ...string) {
		for _, name := range names {
			check(len(content.IsDNS1123Label(name)) == 0, flag, fmt.Sprintf("a namespace's name, not %q", name))
		}
	}
	namespaces("cycle-namespace", string(o.Cycle.Namespace))
	namespaces("cycle-request-namespaces", o.Cycle.RequestNamespaces.lower()...)
	namespaces("drift-namespaces", o.Drift.Namespaces.lower()...)
}
