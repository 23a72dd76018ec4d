# Replaces outdated nodes one at a time, on weekday nights. Needs the drift and cycle controllers.
apiVersion: atlassian.com/v1
kind: NodeGroup
metadata:
  name: sip
spec:
  nodeGroupName: sip-nodes
  nodeSelector:
    matchLabels: {role: sip}
  cycleSettings: {method: Drain, concurrency: 1}
  healthChecks:
    - {endpoint: "http://{{ .NodeIP }}:10256/healthz", waitPeriod: 5m}
  windows:
    - {schedule: "0 22 * * mon-fri", duration: 4h, timeZone: Europe/Berlin}
