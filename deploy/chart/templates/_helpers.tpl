{{- define "mooring.name" -}}
{{- ternary .Release.Name (print .Release.Name "-mooring") (contains "mooring" .Release.Name) -}}
{{- end -}}

{{- define "mooring.labels" -}}
app.kubernetes.io/name: {{ include "mooring.name" . }}
{{- end -}}

{{- define "mooring.requestNamespaces" -}}
{{- prepend .Values.cycle.otherNamespaces .Values.cycle.namespace | uniq | join "," -}}
{{- end -}}

{{/* mooring.grant takes the root context, a suffix, and a namespace or "". It writes a binding, and a role up to its rules. */}}
{{- define "mooring.grant" -}}
{{- $root := index . 0 }}
{{- $name := print (include "mooring.name" $root) "-" (index . 1) }}
{{- $namespace := index . 2 }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "mooring.name" $root }}, namespace: {{ quote $root.Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
rules:
{{- end -}}

{{/* A ConfigMap's key cannot hold a slash. A label's prefix has no underscore, and its name starts with none. */}}
{{- define "mooring.ruleKey" -}}
{{- ternary (replace "/" "_" .) (print "_" .) (contains "/" .) | quote -}}
{{- end -}}
