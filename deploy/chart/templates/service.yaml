apiVersion: v1
kind: Service
metadata:
  name: {{ include "mooring.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{ include "mooring.labels" . }}
    app.kubernetes.io/part-of: mooring
spec:
  clusterIP: None
  selector:
    {{ include "mooring.labels" . }}
  ports:
    - {name: http, port: {{ .Values.port }}, targetPort: http}
