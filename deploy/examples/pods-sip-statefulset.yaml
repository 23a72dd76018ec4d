# SIP proxies that each keep one address, and finish their calls before it moves. Mooring needs the chart's podNamespaces: [voice].
apiVersion: mooring.dev/v1alpha1
kind: AddressPool
metadata: {name: sip}
spec:
  nodeSelector:
    matchLabels: {role: sip}
  addressSelector:
    matchTags: {pool: sip}
  pods:
    namespace: voice
    selector:
      matchLabels: {app: sip}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: sip, namespace: voice}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: sip}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: sip, namespace: voice}
spec:
  replicas: 2
  serviceName: sip
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: sip}
  template:
    metadata:
      labels: {app: sip}
    spec:
      nodeSelector: {role: sip}
      hostNetwork: true
      # On SIGTERM, the proxy must take no new call, and exit once the others have ended. This is the longest that may take.
      terminationGracePeriodSeconds: 3600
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
