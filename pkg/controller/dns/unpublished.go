package dns

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"mooring.dev/mooring/pkg/controller/dns/plan"
	"mooring.dev/mooring/pkg/controller/dns/unpublished"
)

// reportDelay keeps a tenant's edits from getting in the way of the lease's renewals.
const reportDelay = 3 * time.Second

// noteProblems takes a zone's problems, or those that belong to no zone.
func (c *dnsController) noteProblems(zoneID string, problems []plan.Problem) {
	problemCount.WithLabelValues(zoneID).Set(float64(len(problems)))
	c.reportMu.Lock()
	defer c.reportMu.Unlock()
	c.problems[zoneID] = problems
	c.reportJob.After(reportDelay)
}

func (c *dnsController) reportProblems(ctx context.Context) error {
	c.reportMu.Lock()
	problems := slices.Concat(slices.Collect(maps.Values(c.problems))...)
	c.reportMu.Unlock()
	lines := make([]string, len(problems))
	for i, p := range problems {
		lines[i] = fmt.Sprintf("%s %s: %.400s", p.Owner.Kind, path.Join(p.Owner.Namespace, p.Owner.Name), strings.ReplaceAll(p.Message, "\n", " "))
	}
	if slices.Sort(lines); len(lines) > maxListed {
		lines = append(lines[:maxListed], fmt.Sprintf("%d more objects or names", len(lines)-maxListed))
	}
	return errors.Join(c.Term.Report(ctx, unpublished.Annotation, strings.Join(lines, "\n")), c.storeTitles(ctx))
}
