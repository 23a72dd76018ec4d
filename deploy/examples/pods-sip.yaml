# A SIP proxy on each node that holds an address. Mooring needs the chart's podNamespaces: [voice].
apiVersion: mooring.dev/v1alpha1
kind: AddressPool
metadata: {name: sip}
spec:
  nodeSelector:
    matchLabels: {role: sip}
  addressSelector:
    matchTags: {pool: sip}
  # Have the nodes register with this taint.
  taints: {untilAssigned: example.com/no-ip}
  # A drain evicts no DaemonSet's pod, so the default would wait until the node is gone.
  handover: WhenDrained
  pods:
    namespace: voice
    selector:
      matchLabels: {app: sip}
    binding: PodFollowsAddress
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: sip, namespace: voice}
spec:
  selector:
    matchLabels: {app: sip}
  template:
    metadata:
      labels: {app: sip}
    spec:
      nodeSelector: {role: sip}
      hostNetwork: true
      readinessGates:
        - conditionType: mooring.dev/address
      initContainers:
        - name: wait-for-address
          image: registry.example.com/mooring:v0.1.0
          args: [wait-for-address, --file, /mooring/address]
          volumeMounts:
            - {name: mooring, mountPath: /mooring}
      containers:
        - name: proxy
          image: registry.example.com/sip-proxy:v1
          ports:
            - {containerPort: 5060, hostPort: 5060, protocol: UDP}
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
