apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: mooring
spec:
  # This makes job="mooring", whatever the release is called.
  jobLabel: app.kubernetes.io/part-of
  selector:
    matchLabels:
      app.kubernetes.io/part-of: mooring
  endpoints:
    - port: http
