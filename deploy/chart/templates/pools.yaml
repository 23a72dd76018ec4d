{{- if and .Values.pools (not (has "address" .Values.controllers)) }}
{{- fail "pools need address among the controllers" }}
{{- end }}
{{- range $name, $spec := .Values.pools }}
{{- if and $spec.reserve (not (has "reserve" $.Values.controllers)) }}
{{- fail (printf "pool %s has reserve, which needs reserve among the controllers" $name) }}
{{- end }}
---
apiVersion: mooring.dev/v1alpha1
kind: AddressPool
metadata:
  name: {{ quote $name }}
  labels:
    app.kubernetes.io/managed-by: {{ $.Release.Service }}
  annotations:
    # An uninstall must detach no address, whatever the pool's deletionPolicy.
    helm.sh/resource-policy: keep
    {{- if and (lookup "v1" "Namespace" "" "kube-system") (not (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "addresspools.mooring.dev")) }}
    {{- if semverCompare "<4.0.0-0" $.Capabilities.HelmVersion.Version }}
    {{- fail "Helm 3 would lose your next change to a pool that comes with its CRD: install without pools, and then upgrade with them" }}
    {{- end }}
    # Helm cannot make an object along with its CRD. So a hook makes it this once, marked for the next upgrade to take over.
    helm.sh/hook: post-install,post-upgrade
    meta.helm.sh/release-name: {{ quote $.Release.Name }}
    meta.helm.sh/release-namespace: {{ quote $.Release.Namespace }}
    {{- end }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
