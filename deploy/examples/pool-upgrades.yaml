# Keeps pods off a node until it has its address, passes addresses on during an
# upgrade, and takes them off dead nodes.
apiVersion: mooring.dev/v1alpha1
kind: AddressPool
metadata:
  name: mail
spec:
  nodeSelector:
    matchLabels: {role: mail}
  addressSelector:
    matchTags: {pool: mail}
  taints:
    untilAssigned: example.com/no-ip
  nodeStatus: Update
  handover: WhenDrained
  failover: {after: 60s}
  releaseHold: 24h
