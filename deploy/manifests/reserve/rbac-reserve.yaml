# Generated from deploy/chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mooring-reserve
rules:
  - {apiGroups: [mooring.dev], resources: [addresspools, publicaddresses], verbs: [list, watch]}
  - {apiGroups: [mooring.dev], resources: [addresspools/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mooring-reserve
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mooring-reserve}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
