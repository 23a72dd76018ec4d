# A SIP proxy on each node that holds an address. Mooring needs the chart's podNamespaces: [voice].
apiVersion: mooring.dev/v1alpha1
kind: AddressPool
metadata: {name: sip}
spec:
  nodeSelector:
    matchLabels: {role: sip}
  addressSelector:
    matchTags: {pool: sip}
  # Have the nodes register with this taint. With it, the pods follow the addresses.
  taints: {untilAssigned: example.com/no-ip}
  # kubectl drain evicts no DaemonSet's pod, so after such a drain the default would wait until the node is deleted.
  handover: WhenDrained
  pods:
    namespace: voice
    selector:
      matchLabels: {app: sip}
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
      containers:
        - name: proxy
          image: registry.example.com/sip-proxy:v1
          # sip-proxy starts once the node has the pod's address, and finds that in MOORING_ADDRESS.
          command:
            - sh
            - -c
            - |
              trap exit TERM
              until [ -n "$MOORING_ADDRESS" ]; do sleep 0.05; MOORING_ADDRESS=`cat /mooring/address` || exit; done
              export MOORING_ADDRESS; exec sip-proxy
          ports:
            - {containerPort: 5060, hostPort: 5060, protocol: UDP}
          volumeMounts:
            - {name: mooring, mountPath: /mooring}
      volumes:
        - name: mooring
          downwardAPI:
            items:
              - path: address
                fieldRef: {fieldPath: "metadata.annotations['mooring.dev/address']"}
