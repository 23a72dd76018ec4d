{{- if include "mooring.rbac" . }}
{{- if has "notify" .Values.controllers }}
{{ include "mooring.grant" (list . "notify" "") }}
  - {apiGroups: [mooring.dev], resources: [addresspools, publicaddresses], verbs: [list, watch]}
{{- end }}
{{- end }}
