# A /24 for every node, and a /26 from the same range for the small ones.
apiVersion: networking.x-k8s.io/v1
kind: ClusterCIDR
metadata:
  name: pods
spec:
  perNodeHostBits: 8
  ipv4: 10.244.0.0/16
---
apiVersion: networking.x-k8s.io/v1
kind: ClusterCIDR
metadata:
  name: pods-small
spec:
  perNodeHostBits: 6
  ipv4: 10.244.0.0/16
  nodeSelector:
    nodeSelectorTerms:
      - matchExpressions:
          - {key: example.com/size, operator: In, values: [small]}
