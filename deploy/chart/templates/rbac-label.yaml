{{- if include "mooring.rbac" . }}
{{- if has "label" .Values.controllers }}
{{ include "mooring.grant" (list . "label" "") }}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
{{- end }}
{{- end }}
