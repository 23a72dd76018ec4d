{{- if and (eq .Values.cloud "gcp") (hasPrefix "system-" (.Values.priorityClassName | default "")) }}
# GKE admits pods of a system priority class only into namespaces that have a quota for it.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "mooring.metadata" (list .) | nindent 2 }}
spec:
  hard: {pods: "1000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.priorityClassName }}]}
{{- end }}
