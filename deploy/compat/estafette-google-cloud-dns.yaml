# For `mooring as estafette-google-cloud-dns`, which writes that tool's state annotation.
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
