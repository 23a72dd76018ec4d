{{- if include "mooring.rbac" . }}
{{- $wanted := .Values.nodeLeases }}
{{- range .Values.pools }}{{ if (.failover).heartbeatTimeout }}{{ $wanted = true }}{{ end }}{{ end }}
{{- if and $wanted (has "address" .Values.controllers) }}
{{ include "mooring.grant" (list . "heartbeats" "kube-node-lease") }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}
{{- end }}
{{- end }}
