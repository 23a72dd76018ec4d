apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "mooring.name" . }}
  namespace: {{ quote .Release.Namespace }}
  {{- if or .Values.aws.roleARN .Values.gcp.serviceAccount }}
  annotations:
    {{- with .Values.aws.roleARN }}
    eks.amazonaws.com/role-arn: {{ quote . }}
    {{- end }}
    {{- with .Values.gcp.serviceAccount }}
    iam.gke.io/gcp-service-account: {{ quote . }}
    {{- end }}
  {{- end }}
{{ include "mooring.grant" (list . "leader-election" .Release.Namespace) }}
  # RBAC cannot limit create by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "mooring.name" . }}], verbs: [get, list, watch, update]}
{{ include "mooring.grant" (list . "events" "default") }}
  # Events about cluster-scoped objects live in this namespace.
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
