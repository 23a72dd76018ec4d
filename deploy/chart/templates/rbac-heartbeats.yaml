{{- if include "mooring.rbac" . }}
{{- $wanted := ne .Values.nodeLeases false }}
{{- range .Values.pools }}{{ if ne ((.failover).heartbeatTimeout | default "0s") "0s" }}{{ $wanted = true }}{{ end }}{{ end }}
{{- if and $wanted (has "address" .Values.controllers) }}
{{ include "mooring.grant" (list . "heartbeats" "kube-node-lease") }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch]}
{{- end }}
{{- end }}
