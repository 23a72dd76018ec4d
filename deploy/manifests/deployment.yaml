# Generated from deploy/chart by make generate.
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
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: mooring
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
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
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mooring
  namespace: "mooring-system"
  labels:
    app.kubernetes.io/name: mooring
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: mooring
