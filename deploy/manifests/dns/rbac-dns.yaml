# Generated from deploy/chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mooring-dns
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  - {apiGroups: [""], resources: [services, nodes], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways], verbs: [list, watch]}
  - {apiGroups: [mooring.dev], resources: [addresspools, publicaddresses], verbs: [list, watch]}
  # It notes there which PTR it has set.
  - {apiGroups: [mooring.dev], resources: [publicaddresses], verbs: [patch]}
  # Its UID is the default --cluster-name.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mooring-dns
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mooring-dns}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
