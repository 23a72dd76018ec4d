apiVersion: v1
kind: Service
metadata:
  {{- include "mooring.metadata" (list . (dict "app.kubernetes.io/part-of" "mooring")) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{ include "mooring.selector" . }}
  ports:
    - {name: http, port: {{ .Values.port }}, targetPort: http}
