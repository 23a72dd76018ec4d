# Generated from deploy/chart by make generate.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mooring
  namespace: "mooring-system"
  labels:
    app.kubernetes.io/name: mooring
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mooring-leader-election
  namespace: "mooring-system"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  # RBAC cannot limit create by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [mooring], verbs: [get, list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mooring-events
  namespace: "default"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  # Events about cluster-scoped objects live in this namespace.
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mooring-leader-election
  namespace: "mooring-system"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mooring-leader-election}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mooring-events
  namespace: "default"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mooring-events}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
