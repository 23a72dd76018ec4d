# Generated from deploy/chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mooring-pods
  namespace: "default"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  # This sets the annotation too, and cannot change what a pod runs.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # Only for the binding AddressFollowsPod.
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mooring-pods
  namespace: "default"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mooring-pods}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
