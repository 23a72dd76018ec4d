# Generated from deploy/chart by make generate.
---
# GKE admits pods of a system priority class only into namespaces that have a quota for it.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: mooring
  namespace: "mooring-system"
  labels:
    app.kubernetes.io/name: mooring
spec:
  hard: {pods: "1000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: ["system-cluster-critical"]}
