# For `mooring as ipassign`, which keeps its own pool.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mooring-ipassign
rules:
  - apiGroups: [mooring.dev]
    resources: [addresspools]
    verbs: [create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mooring-ipassign
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mooring-ipassign}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: mooring-system}
