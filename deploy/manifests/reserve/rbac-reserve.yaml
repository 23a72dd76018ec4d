# Generated from deploy/chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mooring-reserve
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  - {apiGroups: [mooring.dev], resources: [addresspools, publicaddresses], verbs: [list, watch]}
  - {apiGroups: [mooring.dev], resources: [addresspools/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mooring-reserve
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mooring-reserve}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
