{{- if has "label" .Values.controllers }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "mooring.name" . }}-label-rules
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "mooring.labels" (list .) | nindent 4 }}
data:
  {{- range $key, $selectors := .Values.labelRules }}
  {{ include "mooring.ruleKey" $key }}: {{ join "\n" $selectors | quote }}
  {{- end }}
{{- end }}
