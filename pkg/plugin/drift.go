package plugin

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
)

type nodeGroupRow struct {
	Name          string            `json:"name"`
	Nodes         int32             `json:"nodes"`
	Outdated      int32             `json:"outdated"`
	Status        string            `json:"status"`
	Message       string            `json:"message,omitempty"`
	OutdatedNodes []v1.OutdatedNode `json:"outdatedNodes,omitempty"`
}

// nodeGroupRows returns none where their CRD is not installed, or the user may see pools only.
func (p *plugin) nodeGroupRows(ctx context.Context) (rows []nodeGroupRow, err error) {
	list, err := p.mooring.AtlassianV1().NodeGroups().List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for _, group := range list.Items {
		status := group.Status
		row := nodeGroupRow{group.Name, status.Nodes, status.Outdated, "Unseen", "drift has not checked this spec yet, or the CRD has no status", status.OutdatedNodes}
		if c := meta.FindStatusCondition(status.Conditions, v1.ConditionUpToDate); c != nil && status.ObservedGeneration == group.Generation {
			row.Status, row.Message = c.Reason, c.Message
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func nodeGroupTables(p printer, rows []nodeGroupRow) {
	var outdated []v1.OutdatedNode
	table(p, "NODEGROUP NODES OUTDATED STATUS MESSAGE", rows, func(row nodeGroupRow) []string {
		outdated = append(outdated, row.OutdatedNodes...)
		return []string{row.Name, fmt.Sprint(row.Nodes), fmt.Sprint(row.Outdated), row.Status, row.Message}
	})
	table(p, "OUTDATED REASON", outdated, func(node v1.OutdatedNode) []string { return []string{node.Name, node.Reason} })
}
