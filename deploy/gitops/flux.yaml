apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: mooring, namespace: flux-system}
spec:
  interval: 1h
  url: https://git.example.com/mooring.git
  ref: {tag: v0.1.0}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: mooring, namespace: flux-system}
spec:
  interval: 1h
  releaseName: mooring
  targetNamespace: mooring-system
  storageNamespace: mooring-system
  install: {createNamespace: true}
  chart:
    spec:
      chart: ./deploy/chart
      reconcileStrategy: Revision
      sourceRef: {kind: GitRepository, name: mooring}
  values:
    image: {repository: registry.example.com/mooring, tag: v0.1.0}
    region: eu-west-1
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: mooring-pools, namespace: flux-system}
spec:
  interval: 10m
  retryInterval: 30s
  # Your own repository, and the folder in it that has your AddressPools.
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./mooring-pools
  # A file that is moved or deleted by mistake must not delete a pool.
  prune: false
