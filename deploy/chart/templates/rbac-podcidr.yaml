{{- if include "mooring.rbac" . }}
{{- if has "podcidr" .Values.controllers }}
{{ include "mooring.grant" (list . "podcidr" "") }}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list, watch]}
  # Patch is for the finalizer.
  - {apiGroups: [networking.x-k8s.io], resources: [clustercidrs], verbs: [list, watch, patch]}
  - {apiGroups: [networking.x-k8s.io], resources: [clustercidrs/status], verbs: [update]}
{{- end }}
{{- end }}
