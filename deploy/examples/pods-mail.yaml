# Mail senders that each keep one address. Mooring needs the chart's podNamespaces: [mail].
apiVersion: mooring.dev/v1alpha1
kind: AddressPool
metadata: {name: senders}
spec:
  nodeSelector:
    matchLabels: {role: senders}
  addressSelector:
    matchTags: {pool: senders}
  pods:
    namespace: mail
    selector:
      matchLabels: {app: sender}
    binding: AddressFollowsPod
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: sender, namespace: mail}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: sender}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: sender, namespace: mail}
spec:
  replicas: 3
  serviceName: sender
  # So that one pod that waits keeps no other from being made.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: sender}
  template:
    metadata:
      labels: {app: sender}
    spec:
      nodeSelector: {role: senders}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: sender}
      readinessGates:
        - conditionType: mooring.dev/address
      initContainers:
        - name: wait-for-address
          image: registry.example.com/mooring:v0.1.0
          args: [wait-for-address, --file, /mooring/address]
          volumeMounts:
            - {name: mooring, mountPath: /mooring}
      containers:
        - name: sender
          image: registry.example.com/mail-sender:v1
          env:
            - name: PUBLIC_IP
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['mooring.dev/address']"}
      volumes:
        - name: mooring
          downwardAPI:
            items:
              - path: address
                fieldRef: {fieldPath: "metadata.annotations['mooring.dev/address']"}
