apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - mooring.dev_addresspools.yaml
  - mooring.dev_publicaddresses.yaml
  - networking.x-k8s.io_clustercidrs.yaml
