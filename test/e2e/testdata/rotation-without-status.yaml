# As in cyclops's CRDs, there is no status subresource, and a request's status has required fields.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodegroups.atlassian.com
spec:
  group: atlassian.com
  names: {kind: NodeGroup, plural: nodegroups}
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, required: [nodeGroupName, cycleSettings, nodeSelector], x-kubernetes-preserve-unknown-fields: true}
            status: {type: object}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cyclenoderequests.atlassian.com
spec:
  group: atlassian.com
  names: {kind: CycleNodeRequest, plural: cyclenoderequests}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, required: [nodeGroupName, cycleSettings, selector], x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, required: [phase, message], x-kubernetes-preserve-unknown-fields: true}
