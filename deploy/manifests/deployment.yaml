# Generated from deploy/chart by make generate.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mooring
  namespace: "mooring-system"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: mooring
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mooring
  namespace: "mooring-system"
  labels:
    app.kubernetes.io/name: mooring
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: mooring
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mooring
    spec:
      serviceAccountName: mooring
      priorityClassName: "system-cluster-critical"
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: mooring
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: mooring
        # A change of address can cut a node off.
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              preference:
                matchExpressions:
                  - {key: mooring.dev/pool, operator: DoesNotExist}
      containers:
        - name: mooring
          image: "mooring:dev"
          args: ["-v=2"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: http, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          resources:
            requests:
              cpu: 20m
              memory: 160Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
