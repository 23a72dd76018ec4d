{{- $pools := dict }}
{{- range $gateway, $spec := .Values.gateways }}
{{- $path := print "gateways." $gateway }}
{{- $pool := get ($.Values.pools | default dict) $spec.pool }}
{{- if not $pool }}{{ fail (printf "%s.pool is %q, which is not among the chart's pools" $path $spec.pool) }}{{ end }}
{{- if or $pool.pods $pool.taints }}{{ fail (printf "%s: the pool %s must have no pods and no taints, since the gateway's replicas are its pods" $path $spec.pool) }}{{ end }}
{{- if hasKey $pools $spec.pool }}{{ fail (printf "%s: the pool %s is already that of the gateway %s" $path $spec.pool (get $pools $spec.pool)) }}{{ end }}
{{- $_ := set $pools $spec.pool $gateway }}
{{- $ports := list }}
{{- range $i, $to := $spec.to }}
{{- if eq (hasKey $to "host") (hasKey $to "cidr") }}{{ fail (printf "%s.to[%d] needs either a host or a cidr" $path $i) }}{{ end }}
{{- if regexMatch `^169\.254\.[0-9]+\.[0-9]+(/[0-9]+)?$` ($to.host | default $to.cidr) }}{{ fail (printf "%s.to[%d] is link-local, which is never allowed" $path $i) }}{{ end }}
{{- if regexMatch `^(0|10|127|172\.(1[6-9]|2[0-9]|3[01])|192\.168|198\.1[89]|100\.(6[4-9]|[7-9][0-9]|1[01][0-9]|12[0-7]))(\.[0-9]+)+$` ($to.host | default "") }}
{{- if not (has (dict "cidr" (print $to.host "/32") "port" $to.port) $spec.to) }}{{ fail (printf "%s.to[%d] is a private IP, so also list {cidr: %s/32, port: %v}" $path $i $to.host $to.port) }}{{ end }}
{{- end }}
{{- with $to.cidr }}
{{- $parts := regexSplit "[./]" . -1 }}
{{- $number := 0 }}
{{- range initial $parts }}{{ $number = add (mul $number 256) (atoi .) }}{{ end }}
{{- range until (int (sub 32 (atoi (last $parts)))) }}
{{- if mod $number 2 }}{{ fail (printf "%s.to[%d].cidr is %s, and must begin with the first address of its range" $path $i $to.cidr) }}{{ end }}
{{- $number = div $number 2 }}
{{- end }}
{{- end }}
{{- with $to.listen }}
{{- if or $to.cidr (has (int .) (concat $ports (list 3128 8081))) }}{{ fail (printf "%s.to[%d]: listen needs a host, and a port of its own other than 3128 and 8081" $path $i) }}{{ end }}
{{- $ports = append $ports (int .) }}
{{- end }}
{{- end }}
{{- $name := print "mooring-gateway-" $gateway }}
{{- $selector := dict "mooring.dev/gateway" $gateway }}
{{- $own := merge (dict "app.kubernetes.io/name" "mooring-gateway") $selector }}
{{- $labels := include "mooring.overlay" (list $.Values.commonLabels $own) | fromYaml }}
{{- $metadata := dict "name" $name "namespace" $.Release.Namespace "labels" $labels }}
{{- $namespaces := list $.Release.Namespace }}
{{- range $i, $from := $spec.from }}
{{- $namespaces = append $namespaces .namespace }}
{{- range (.selector).matchExpressions }}
{{- if eq (hasSuffix "In" .operator) (empty .values) }}{{ fail (printf "%s.from[%d]: In and NotIn need values, and the other operators take none" $path $i) }}{{ end }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ toJson $metadata }}
data:
  gateway.yaml: {{ pick $spec "from" "to" | toYaml | quote }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
{{- if include "mooring.rbac" $ }}
{{- range uniq $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ merge (dict "namespace" .) $metadata | toJson }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ merge (dict "namespace" .) $metadata | toJson }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{ toJson $metadata }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - {name: proxy, port: 3128}
    - {name: http, port: 8081}
    {{- range $ports }}
    - {name: tcp-{{ . }}, port: {{ . }}}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ toJson $metadata }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $metadata }}
spec:
  replicas: {{ dig "replicas" 2 $spec | int }}
  # A further pod would need a further address.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      {{- with $.Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- with $.Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      terminationGracePeriodSeconds: {{ dig "terminationGracePeriodSeconds" 60 $spec | int }}
      readinessGates:
        - conditionType: mooring.dev/address
      {{- with $pool.nodeSelector.matchLabels }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      tolerations: {{ prepend ($spec.tolerations | default list) (dict "key" "mooring.dev/gateway" "operator" "Exists") | toJson }}
      affinity:
        {{- with $pool.nodeSelector.matchExpressions }}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: {{ toJson . }}}]
        {{- end }}
        # A node has one address, so it takes one replica of one gateway.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: mooring-gateway}
      topologySpreadConstraints:
        - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {{ toJson $selector }}}}
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: gateway
          image: {{ print $.Values.image.repository ":" ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          {{- with $.Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args: [gateway, --config, /config/gateway.yaml]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: proxy, containerPort: 3128}
            - {name: http, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
          resources: {{ $spec.resources | default (dict "requests" (dict "cpu" "100m" "memory" "64Mi")) | toJson }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
{{- end }}
{{- if and .Values.gateways (.Values.serviceMonitor).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "mooring.name" . }}-gateways
  namespace: {{ .Values.serviceMonitor.namespace | default .Release.Namespace | quote }}
  labels: {{- include "mooring.labels" (list . .Values.serviceMonitor.labels .Values.serviceMonitor.additionalLabels) | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ quote .Release.Namespace }}]
  selector:
    matchLabels: {app.kubernetes.io/name: mooring-gateway}
  endpoints: [{port: http}]
{{- end }}
