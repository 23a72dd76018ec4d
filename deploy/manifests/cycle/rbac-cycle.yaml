# Generated from deploy/chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mooring-cycle
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
  # Watch is for moveAddress: AfterDrain, patch for labelsToRemove, and delete for deleteUnhealthyPodsAfter.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [atlassian.com], resources: [nodegroups], verbs: [list, watch]}
  - {apiGroups: [mooring.dev], resources: [addresspools], verbs: [list, watch]}
  # Patch is for the annotation that asks for a move.
  - {apiGroups: [mooring.dev], resources: [publicaddresses], verbs: [list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mooring-cycle
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mooring-cycle}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mooring-cycle-requests
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  - {apiGroups: [atlassian.com], resources: [cyclenoderequests], verbs: [get, list, watch, patch]}
  - {apiGroups: [atlassian.com], resources: [cyclenoderequests/status], verbs: [update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mooring-cycle-requests
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mooring-cycle-requests}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
