# Mail senders that each keep one address. Mooring needs the chart's podNamespaces: [mail].
# AWS and GCP block outgoing port 25 by default. AWS lifts that on request; on GCP, relay through port 587.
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
      containers:
        - name: sender
          # Its Dockerfile has: COPY --from=registry.example.com/mooring:v0.1.0 /bin/mooring /bin/
          image: registry.example.com/mail-sender:v1
          # mail-sender starts once the node has the pod's address, and finds that in MOORING_ADDRESS.
          command: [mooring, wait-for-address, --file, /mooring/address, --, mail-sender]
          volumeMounts:
            - {name: mooring, mountPath: /mooring}
      volumes:
        - name: mooring
          downwardAPI:
            items:
              - path: address
                fieldRef: {fieldPath: "metadata.annotations['mooring.dev/address']"}
