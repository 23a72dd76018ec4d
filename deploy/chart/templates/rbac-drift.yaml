{{- if include "mooring.rbac" . }}
{{- if has "drift" .Values.controllers }}
{{ include "mooring.grant" (list . "drift" "") }}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [atlassian.com], resources: [nodegroups], verbs: [list, watch]}
  - {apiGroups: [atlassian.com], resources: [nodegroups/status], verbs: [update]}
  - {apiGroups: [mooring.dev], resources: [addresspools], verbs: [list, watch]}
{{ include "mooring.grant" (list . "drift-create" .Values.cycle.namespace) }}
  - {apiGroups: [atlassian.com], resources: [cyclenoderequests], verbs: [create]}
{{- range splitList "," (include "mooring.requestNamespaces" .) }}
{{ include "mooring.grant" (list $ "drift-requests" .) }}
  - {apiGroups: [atlassian.com], resources: [cyclenoderequests], verbs: [list, watch]}
{{- end }}
{{- range .Values.drift.namespaces }}
{{ include "mooring.grant" (list $ "drift-daemonsets" .) }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, controllerrevisions], verbs: [list, watch]}
{{- end }}
{{- end }}
{{- end }}
