# Generated from deploy/chart by make generate.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mooring-podcidr
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
  # Its IP shows the Service range where there are no ServiceCIDRs.
  - {apiGroups: [""], resources: [services], resourceNames: [kubernetes], verbs: [get]}
  # Mooring waits while that allocator runs.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [node-ipam-controller], verbs: [list, watch]}
  # Patch is for the finalizer.
  - {apiGroups: [networking.x-k8s.io], resources: [clustercidrs], verbs: [list, watch, patch]}
  - {apiGroups: [networking.x-k8s.io], resources: [clustercidrs/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mooring-podcidr
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mooring-podcidr}
subjects:
  - {kind: ServiceAccount, name: mooring, namespace: "mooring-system"}
