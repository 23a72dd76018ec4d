{{- if include "mooring.rbac" . }}
{{- if has "reserve" .Values.controllers }}
{{ include "mooring.grant" (list . "reserve" "") }}
  - {apiGroups: [mooring.dev], resources: [addresspools, publicaddresses], verbs: [list, watch]}
  - {apiGroups: [mooring.dev], resources: [addresspools/status], verbs: [update]}
{{- end }}
{{- end }}
