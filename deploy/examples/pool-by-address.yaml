# Exactly the addresses that a partner has allow-listed.
apiVersion: mooring.dev/v1alpha1
kind: AddressPool
metadata:
  name: payments
spec:
  nodeSelector:
    matchExpressions:
      - {key: role, operator: In, values: [payments, payouts]}
  addressSelector:
    addresses: [203.0.113.7, 203.0.113.8]
