# Keeps pods off a node until it has its address. One more node may stand by, to take over in an upgrade or a failure.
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
