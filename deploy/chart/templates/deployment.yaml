{{- $name := include "mooring.name" . }}
{{- $on := .Values.controllers }}
{{- $rotates := or (has "drift" $on) (has "cycle" $on) }}
{{- if and (has "dns" $on) (not .Values.dns.zones) }}
{{- fail "the dns controller needs dns.zones" }}
{{- end }}
{{- /* helm upgrade --reuse-values brings no defaults for newer values. */}}
{{- $notify := .Values.notify | default dict }}
{{- if ne (has "notify" $on) (not (empty $notify.secret)) }}
{{- fail "the notify controller and notify.secret need each other" }}
{{- end }}
{{- if and (has "reserve" $on) (not (has "address" $on)) }}
{{- fail "the reserve controller needs address among the controllers" }}
{{- end }}
{{- if and $rotates (ne .Values.cloud "aws") }}
{{- fail "the drift and cycle controllers need cloud: aws" }}
{{- end }}
{{- if and .Values.labelRules (not (has "label" $on)) }}
{{- fail "labelRules need label among the controllers" }}
{{- end }}
{{- if and .Values.hostNetwork .Values.gcp.serviceAccount (not .Values.gcp.credentialsSecret) (or (has "address" $on) (has "dns" $on)) }}
{{- fail "a hostNetwork pod bypasses Workload Identity, so gcp.serviceAccount would have no effect: set gcp.credentialsSecret, or run podcidr as a release of its own, or unset gcp.serviceAccount to act as the node" }}
{{- end }}
{{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "").items }}
{{- $role := .metadata.name }}
{{- range without $on "dns" "notify" }}
{{- if and (contains "mooring" $role) (hasSuffix (print "-" .) $role) (ne $role (print $name "-" .)) }}
{{- fail (printf "the ClusterRole %s belongs to another installation of %s, and the two would work against each other" $role .) }}
{{- end }}
{{- end }}
{{- end }}
{{- /* Settings go into variables, so that a flag in args overrides them. */}}
{{- $settings := dict "CONTROLLERS" (join "," $on) "CLOUD" .Values.cloud "REGION" .Values.region "GCP_PROJECT" .Values.gcp.project
  "APISERVER" .Values.apiserver "DNS_ZONE" (join "," .Values.dns.zones) "CLUSTER_NAME" .Values.dns.clusterName "DNS_GCP_PROJECT" .Values.dns.gcpProject
  "HEALTH_PROBE_ADDRESS" (printf ":%d" (int .Values.port)) "LEADER_ELECT_RESOURCE_NAME" $name }}
{{- /* A default is left unsaid, so that it overrides nothing that an overlay brings by envFrom or "mooring as". */}}
{{- range $key, $default := dict "CONTROLLERS" "address" "CLOUD" "aws" "HEALTH_PROBE_ADDRESS" ":8081" "LEADER_ELECT_RESOURCE_NAME" "mooring" }}
{{- if eq (get $settings $key) $default }}{{ $_ := unset $settings $key }}{{ end }}
{{- end }}
{{- if has "label" $on }}{{ $_ := set $settings "LABEL_DIR" "/rules" }}{{ end }}
{{- if $notify.secret }}{{ $_ := set $settings "NOTIFY_FORMAT" $notify.format }}{{ end }}
{{- if $rotates }}
{{- $_ := set $settings "CYCLE_NAMESPACE" .Values.cycle.namespace }}
{{- $_ := set $settings "CYCLE_REQUEST_NAMESPACES" (include "mooring.requestNamespaces" .) }}
{{- $_ := set $settings "DRIFT_NAMESPACES" (join "," .Values.drift.namespaces) }}
{{- end }}
{{- $tolerations := .Values.tolerations | default list }}
{{- range .Values.pools }}
{{- range values (.taints | default dict) | sortAlpha }}
{{- $tolerations = append $tolerations (dict "key" . "operator" "Exists" "effect" "NoSchedule") }}
{{- end }}
{{- end }}
{{- if .Values.hostNetwork }}
{{- range list "node.kubernetes.io/not-ready" "node.kubernetes.io/network-unavailable" }}
{{- $tolerations = append $tolerations (dict "key" . "operator" "Exists" "effect" "NoSchedule") }}
{{- end }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{ include "mooring.labels" . }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if .Values.hostNetwork }}
  # A surge pod would need a further node, since the port is the host's.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels:
      {{ include "mooring.labels" . }}
  template:
    metadata:
      labels:
        {{ include "mooring.labels" . }}
        {{- range $key, $value := .Values.podLabels }}
        {{ quote $key }}: {{ quote $value }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with include "mooring.dnsPolicy" . }}
      dnsPolicy: {{ . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with uniq $tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{ include "mooring.labels" . }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{ include "mooring.labels" . }}
        # A change of address can cut a node off.
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              preference:
                matchExpressions:
                  - {key: mooring.dev/pool, operator: DoesNotExist}
            {{- range .Values.pools }}
            {{- range $key, $value := .nodeSelector.matchLabels }}
            - weight: 25
              preference:
                matchExpressions:
                  - {key: {{ quote $key }}, operator: NotIn, values: [{{ quote $value }}]}
            {{- end }}
            {{- end }}
      containers:
        - name: mooring
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          args: {{ toJson .Values.args }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- range $key, $value := $settings }}
            {{- if $value }}
            - {name: MOORING_{{ $key }}, value: {{ quote $value }}}
            {{- end }}
            {{- end }}
            {{- with $notify.secret }}
            - name: MOORING_NOTIFY_URL
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: {{ $notify.key | default "url" | quote }}}
            {{- end }}
            {{- if .Values.gcp.credentialsSecret }}
            - {name: GOOGLE_APPLICATION_CREDENTIALS, value: /credentials/key.json}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- if or (has "label" $on) .Values.gcp.credentialsSecret }}
          volumeMounts:
            {{- if has "label" $on }}
            - {name: rules, mountPath: /rules, readOnly: true}
            {{- end }}
            {{- if .Values.gcp.credentialsSecret }}
            - {name: credentials, mountPath: /credentials, readOnly: true}
            {{- end }}
      volumes:
        {{- if has "label" $on }}
        - name: rules
          configMap:
            name: {{ $name }}-label-rules
            {{- with .Values.labelRules }}
            items:
              {{- range $key, $_ := . }}
              - {key: {{ include "mooring.ruleKey" $key }}, path: {{ quote $key }}}
              {{- end }}
            {{- end }}
        {{- end }}
        {{- with .Values.gcp.credentialsSecret }}
        - name: credentials
          secret: {secretName: {{ quote . }}}
        {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{ include "mooring.labels" . }}
