{{- $budget := include "mooring.overlay" (list .Values.podDisruptionBudget) | fromYaml }}
{{- if ne $budget.enabled false }}
{{- if and (hasKey $budget "minAvailable") (hasKey $budget "maxUnavailable") }}
{{- fail "podDisruptionBudget takes minAvailable or maxUnavailable, and not both" }}
{{- end }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "mooring.metadata" (list .) | nindent 2 }}
spec:
  {{- pick $budget "minAvailable" "maxUnavailable" | default (dict "maxUnavailable" 1) | toYaml | nindent 2 }}
  unhealthyPodEvictionPolicy: {{ $budget.unhealthyPodEvictionPolicy | default "AlwaysAllow" }}
  selector:
    matchLabels:
      {{ include "mooring.selector" . }}
{{- end }}
