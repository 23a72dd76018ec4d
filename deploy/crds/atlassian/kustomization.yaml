# Apart from the others, because applying these replaces those of cyclops.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - atlassian.com_cyclenoderequests.yaml
  - atlassian.com_nodegroups.yaml
