{{- if include "mooring.rbac" . }}
# Nobody is bound to this. It is for kubectl mooring status, why, history and allowlist.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "mooring.name" . }}-viewer
  labels: {{- include "mooring.labels" (list .) | nindent 4 }}
rules:
  - {apiGroups: [mooring.dev], resources: [addresspools, publicaddresses], verbs: [get, list, watch]}
  - {apiGroups: [networking.x-k8s.io], resources: [clustercidrs], verbs: [get, list, watch]}
  - {apiGroups: [atlassian.com], resources: [nodegroups, cyclenoderequests], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}
{{- end }}
