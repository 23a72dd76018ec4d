{{- if include "mooring.rbac" . }}
{{- if has "dns" .Values.controllers }}
{{ include "mooring.grant" (list . "dns" "") }}
  - {apiGroups: [""], resources: [services, nodes], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways], verbs: [list, watch]}
  - {apiGroups: [mooring.dev], resources: [addresspools, publicaddresses], verbs: [list, watch]}
  # It notes there which PTR it has set.
  - {apiGroups: [mooring.dev], resources: [publicaddresses], verbs: [patch]}
  # Its UID is the default --cluster-name.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- end }}
{{- end }}
