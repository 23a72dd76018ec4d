{{- if include "mooring.rbac" . }}
{{- if has "address" .Values.controllers }}
{{- $namespaces := .Values.podNamespaces | default list }}
{{- range .Values.pools }}{{ with .pods }}{{ $namespaces = append $namespaces (required "a pool's pods need a namespace" .namespace) }}{{ end }}{{ end }}
{{- if .Values.gateways }}{{ $namespaces = append $namespaces .Release.Namespace }}{{ end }}
{{- range uniq $namespaces }}
{{ include "mooring.grant" (list $ "pods" .) }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  # This sets the annotation too, and cannot change what a pod runs.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # Only for the binding AddressFollowsPod.
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
{{- end }}
{{- end }}
{{- end }}
