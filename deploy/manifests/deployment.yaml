apiVersion: apps/v1
kind: Deployment
metadata:
  name: mooring
  namespace: mooring-system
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
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: mooring
      containers:
        - name: mooring
          # No image is published: build one from the Dockerfile, and name it in an overlay.
          image: mooring:dev
          args: [-v=2]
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
            requests: {cpu: 20m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
