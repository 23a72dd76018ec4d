# Generated from deploy/chart by make generate.
---
apiVersion: v1
kind: Service
metadata:
  name: mooring
  namespace: "mooring-system"
  labels:
    app.kubernetes.io/name: mooring
    app.kubernetes.io/part-of: mooring
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: mooring
  ports:
    - {name: http, port: 8081, targetPort: http}
