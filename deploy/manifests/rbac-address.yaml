# Generated from deploy/chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mooring-address
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  # For pools with nodeStatus: Update, which is the default.
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # Those of single nodes: to see a drain end, and to keep readiness gates.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # The network plugin's settings, under which a pod's traffic may bypass its address.
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [aws-node], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [ip-masq-agent], verbs: [get]}
  # Patch is for the finalizer.
  - {apiGroups: [mooring.dev], resources: [addresspools], verbs: [get, list, watch, patch]}
  - {apiGroups: [mooring.dev], resources: [publicaddresses], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [mooring.dev], resources: [addresspools/status, publicaddresses/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mooring-address
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mooring-address}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
