{{- if ne (.Values.serviceAccount).create false }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "mooring.serviceAccount" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "mooring.labels" (list .) | nindent 4 }}
  {{- $identity := dict }}
  {{- with .Values.aws.roleARN }}{{ $_ := set $identity "eks.amazonaws.com/role-arn" . }}{{ end }}
  {{- with .Values.gcp.serviceAccount }}{{ $_ := set $identity "iam.gke.io/gcp-service-account" . }}{{ end }}
  {{- if or $identity (.Values.serviceAccount).annotations }}
  annotations: {{- include "mooring.overlay" (list $identity (.Values.serviceAccount).annotations) | nindent 4 }}
  {{- end }}
{{- else if or .Values.aws.roleARN .Values.gcp.serviceAccount (.Values.serviceAccount).annotations }}
{{- fail "with serviceAccount.create: false, annotate your own ServiceAccount: aws.roleARN, gcp.serviceAccount and serviceAccount.annotations have no effect" }}
{{- end }}
{{- if include "mooring.rbac" . }}
{{ include "mooring.grant" (list . "leader-election" .Release.Namespace) }}
  # RBAC cannot limit create by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "mooring.lease" . }}], verbs: [get, list, watch, update]}
{{ include "mooring.grant" (list . "events" "default") }}
  # Events about cluster-scoped objects live in this namespace.
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- end }}
