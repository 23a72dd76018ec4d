apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mooring-system
resources:
  - servicemonitor.yaml
  - prometheusrule.yaml
configMapGenerator:
  - name: mooring-dashboard
    files: [mooring.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
