# sip.example.com follows the addresses of the Ready holders. Needs the dns controller.
apiVersion: mooring.dev/v1alpha1
kind: AddressPool
metadata:
  name: sip
spec:
  nodeSelector:
    matchLabels: {role: sip}
  addressSelector:
    matchTags: {pool: sip}
  dns:
    hostnames: [sip.example.com]
    ttlSeconds: 60
