{{- if include "mooring.rbac" . }}
{{- if has "cycle" .Values.controllers }}
{{ include "mooring.grant" (list . "cycle" "") }}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
  # Watch is for moveAddress: AfterDrain, patch for labelsToRemove, and delete for deleteUnhealthyPodsAfter.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [atlassian.com], resources: [nodegroups], verbs: [list, watch]}
  - {apiGroups: [mooring.dev], resources: [addresspools], verbs: [list, watch]}
  # Patch is for the annotation that asks for a move.
  - {apiGroups: [mooring.dev], resources: [publicaddresses], verbs: [list, watch, patch]}
{{- range splitList "," (include "mooring.requestNamespaces" .) }}
{{ include "mooring.grant" (list $ "cycle-requests" .) }}
  - {apiGroups: [atlassian.com], resources: [cyclenoderequests], verbs: [get, list, watch, patch]}
  - {apiGroups: [atlassian.com], resources: [cyclenoderequests/status], verbs: [update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- end }}
{{- end }}
{{- end }}
