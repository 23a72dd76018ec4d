# For `mooring as estafette-google-cloud-dns`, which writes that tool's state annotation and has a lease of its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mooring-estafette
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [patch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mooring-estafette
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mooring-estafette}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: mooring-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mooring-estafette
  namespace: mooring-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [estafette-google-cloud-dns]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mooring-estafette
  namespace: mooring-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mooring-estafette}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: mooring-system}
