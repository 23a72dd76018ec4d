# Generated from deploy/chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mooring-heartbeats
  namespace: "kube-node-lease"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mooring-heartbeats
  namespace: "kube-node-lease"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mooring-heartbeats}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
