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

{{/* If every node has a pool's taint, the cluster's DNS cannot start until Mooring has reached the cloud. */}}
{{- define "mooring.dnsPolicy" -}}
{{- $tainted := false }}
{{- range .Values.pools }}{{ if .taints }}{{ $tainted = true }}{{ end }}{{ end }}
{{- /* A variable whose value is not in sight may be an address too, and cycle's checks call any URL. */}}
{{- $given := toJson (list .Values.args .Values.env .Values.apiserver) | lower }}
{{- $needsClusterNames := or (has "cycle" .Values.controllers) (has "notify" .Values.controllers) (regexMatch `https?_proxy|keyref|\.svc\b|\.local\b|://[^./"]+(\.[^./"]+)?["/]` $given) }}
{{- if .Values.dnsPolicy }}
{{- .Values.dnsPolicy }}
{{- else if or .Values.hostNetwork (and $tainted (not $needsClusterNames)) -}}
Default
{{- end }}
{{- end -}}
