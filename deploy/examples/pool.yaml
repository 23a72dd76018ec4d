# Nodes labelled role=sip get the addresses tagged pool=sip.
apiVersion: mooring.dev/v1alpha1
kind: AddressPool
metadata:
  name: sip
spec:
  nodeSelector:
    matchLabels: {role: sip}
  addressSelector:
    matchTags: {pool: sip}
