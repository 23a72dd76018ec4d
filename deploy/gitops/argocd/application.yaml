apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: mooring, namespace: argocd}
spec:
  project: default
  destination: {server: "https://kubernetes.default.svc", namespace: mooring-system}
  source:
    repoURL: https://git.example.com/mooring.git
    targetRevision: v0.1.0
    path: deploy/chart
    helm:
      releaseName: mooring
      valuesObject:
        image: {repository: registry.example.com/mooring, tag: v0.1.0}
        region: eu-west-1
        pools:
          sip:
            nodeSelector: {matchLabels: {role: sip}}
            addressSelector: {matchTags: {pool: sip}}
  syncPolicy:
    automated: {prune: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
