{{- /* These are templates, because Helm never upgrades what is in a chart's crds folder. */}}
{{- $on := .Values.controllers }}
{{- $wanted := dict "mooring.dev" (has "address" $on) "networking.x-k8s.io" (has "podcidr" $on) "atlassian.com" (or (has "drift" $on) (has "cycle" $on)) }}
{{- range $path, $_ := .Files.Glob "files/*.yaml" }}
{{- $crd := $.Files.Get $path | trimPrefix "---\n" | fromYaml }}
{{- if and $.Values.crds.install (get $wanted $crd.spec.group) (not (has $crd.metadata.name $.Values.crds.except)) }}
{{- $installed := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd.metadata.name }}
{{- /* The other tools' CRDs have neither of these fields. */}}
{{- $status := dig "spec" "versions" (list dict) $installed | first | dig "schema" "openAPIV3Schema" "properties" "status" "properties" dict }}
{{- $ours := or (hasKey $status "conditions") (hasKey $status "replacements") }}
{{- if or (not $installed) $ours (eq $crd.spec.group "mooring.dev") }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- $_ := set $crd.metadata.annotations "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- with $.Values.commonLabels }}{{ $_ := set $crd.metadata "labels" . }}{{ end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
