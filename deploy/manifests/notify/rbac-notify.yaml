# Generated from deploy/chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mooring-notify
rules:
  - {apiGroups: [mooring.dev], resources: [addresspools, publicaddresses], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mooring-notify
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mooring-notify}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
