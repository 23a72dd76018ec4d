# Generated from deploy/chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mooring-label
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mooring-label
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mooring-label}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
