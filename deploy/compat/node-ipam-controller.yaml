# For `mooring as node-ipam-controller`, which takes that tool's lease. Set the
# namespace of both objects to the lease's, and give it to Mooring as
# --leader-elect-namespace: with two different leases, both tools would allocate.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mooring-node-ipam-controller
  namespace: mooring-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [node-ipam-controller]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mooring-node-ipam-controller
  namespace: mooring-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mooring-node-ipam-controller}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: mooring-system}
