# Generated from deploy/chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mooring-drift
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [atlassian.com], resources: [nodegroups], verbs: [list, watch]}
  - {apiGroups: [atlassian.com], resources: [nodegroups/status], verbs: [update]}
  - {apiGroups: [mooring.dev], resources: [addresspools], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mooring-drift
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mooring-drift}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mooring-drift-create
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  - {apiGroups: [atlassian.com], resources: [cyclenoderequests], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mooring-drift-requests
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  - {apiGroups: [atlassian.com], resources: [cyclenoderequests], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mooring-drift-daemonsets
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, controllerrevisions], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mooring-drift-create
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mooring-drift-create}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mooring-drift-requests
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mooring-drift-requests}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mooring-drift-daemonsets
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mooring-drift-daemonsets}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
