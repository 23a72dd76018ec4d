---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodegroups.atlassian.com
spec:
  group: atlassian.com
  names:
    categories:
    - mooring
    kind: NodeGroup
    listKind: NodeGroupList
    plural: nodegroups
    shortNames:
    - ng
    singular: nodegroup
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeGroupName
      name: Group
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.outdated
      name: Outdated
      type: integer
    - jsonPath: .status.conditions[?(@.type=="UpToDate")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: NodeGroup has the drift controller watch Auto Scaling groups
          for outdated nodes.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: NodeGroupSpec says which nodes are watched, and how they
              are replaced.
            properties:
              cycleSettings:
                description: CycleSettings say how many nodes are worked on, and how
                  they are emptied.
                properties:
                  concurrency:
                    description: Concurrency is how many nodes are replaced at once.
                      With 0 or none, a new request takes one at a time, and a NodeGroup
                      makes no request. Changing it to 0 in a running request begins
                      no further node.
                    format: int64
                    maximum: 9007199254740992
                    minimum: 0
                    type: integer
                  cyclingTimeout:
                    description: CyclingTimeout is how long a node may take from its
                      cordon to its termination; 3h if absent.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  deleteUnhealthyPodsAfter:
                    description: DeleteUnhealthyPodsAfter deletes a pod that has been
                      unready for this long, if its eviction is refused.
                    maxLength: 32
                    pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                    type: string
                  ignoreNamespaces:
                    description: IgnoreNamespaces are namespaces whose pods the method
                      Wait neither waits for nor evicts.
                    items:
                      type: string
                    type: array
                  ignorePodsLabels:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: IgnorePodsLabels maps a label to values. Wait neither
                      waits for nor evicts a pod that has one.
                    type: object
                  labelsToRemove:
                    description: LabelsToRemove are taken off each pod once its eviction
                      is granted, to take it out of its Services.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                  method:
                    description: Method Drain evicts the pods. Wait first waits for
                      those annotated cyclops.atlassian.com/do-not-disrupt.
                    enum:
                    - Drain
                    - Wait
                    type: string
                  moveAddress:
                    description: MoveAddress is AfterDrain, the default, which lets
                      the pods finish their calls on the address, or BeforeDrain.
                    enum:
                    - BeforeDrain
                    - AfterDrain
                    type: string
                  skipLifecycleHooks:
                    description: SkipLifecycleHooks replaces nodes although their
                      group has termination lifecycle hooks. Those do not run, because
                      an instance leaves its group first.
                    type: boolean
                required:
                - method
                type: object
              healthChecks:
                description: HealthChecks must pass on each replacement, and at the
                  start on the old nodes.
                items:
                  description: HealthCheck is an HTTP GET that must pass.
                  properties:
                    endpoint:
                      description: Endpoint is a URL, in which {{ .NodeIP }} stands
                        for the private IP that EC2 reports for the node.
                      maxLength: 2048
                      type: string
                    regexMatch:
                      description: RegexMatch must match in the first MiB of the body.
                      maxLength: 2048
                      type: string
                    tls:
                      description: TLS has the certificates for an https endpoint.
                      properties:
                        crt:
                          description: Certificate names the environment variable
                            that has the client's certificate.
                          type: string
                        key:
                          description: Key names the environment variable that has
                            the client's key.
                          type: string
                        rootCA:
                          description: RootCA names the environment variable that
                            has the authorities to trust, in place of the system's.
                          type: string
                      type: object
                    validStatusCodes:
                      description: ValidStatusCodes are the HTTP status codes that
                        pass the check; 200 if absent.
                      items:
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      type: array
                    waitPeriod:
                      description: WaitPeriod is how long it may take to pass; 5m
                        if absent.
                      maxLength: 32
                      pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                      type: string
                  required:
                  - endpoint
                  type: object
                maxItems: 16
                type: array
              maxFailedCycleNodeRequests:
                description: MaxFailedCycleNodeRequests is how many failed requests
                  may exist before no more are made.
                format: int64
                maximum: 9007199254740992
                minimum: 0
                type: integer
              nodeGroupName:
                description: NodeGroupName is the name of an Auto Scaling group.
                maxLength: 255
                type: string
              nodeGroupsList:
                description: NodeGroupsList names further Auto Scaling groups.
                items:
                  maxLength: 255
                  type: string
                maxItems: 100
                type: array
              nodeSelector:
                description: NodeSelector picks among the groups' nodes.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              preTerminationChecks:
                description: PreTerminationChecks run in order on each old node, once
                  it is cordoned.
                items:
                  description: PreTerminationCheck tells a node that it will go, and
                    waits until it is ready to.
                  properties:
                    healthCheck:
                      description: HealthCheck must pass after the trigger.
                      properties:
                        endpoint:
                          description: Endpoint is a URL, in which {{ .NodeIP }} stands
                            for the private IP that EC2 reports for the node.
                          maxLength: 2048
                          type: string
                        regexMatch:
                          description: RegexMatch must match in the first MiB of the
                            body.
                          maxLength: 2048
                          type: string
                        tls:
                          description: TLS has the certificates for an https endpoint.
                          properties:
                            crt:
                              description: Certificate names the environment variable
                                that has the client's certificate.
                              type: string
                            key:
                              description: Key names the environment variable that
                                has the client's key.
                              type: string
                            rootCA:
                              description: RootCA names the environment variable that
                                has the authorities to trust, in place of the system's.
                              type: string
                          type: object
                        validStatusCodes:
                          description: ValidStatusCodes are the HTTP status codes
                            that pass the check; 200 if absent.
                          items:
                            format: int32
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
                          type: array
                        waitPeriod:
                          description: WaitPeriod is how long it may take to pass;
                            5m if absent.
                          maxLength: 32
                          pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                          type: string
                      required:
                      - endpoint
                      type: object
                    tls:
                      description: TLS has the certificates for an https triggerEndpoint.
                      properties:
                        crt:
                          description: Certificate names the environment variable
                            that has the client's certificate.
                          type: string
                        key:
                          description: Key names the environment variable that has
                            the client's key.
                          type: string
                        rootCA:
                          description: RootCA names the environment variable that
                            has the authorities to trust, in place of the system's.
                          type: string
                      type: object
                    triggerEndpoint:
                      description: TriggerEndpoint gets an HTTP POST, at least once.
                      maxLength: 2048
                      type: string
                    validStatusCodes:
                      description: ValidStatusCodes are the HTTP status codes that
                        mean the trigger was accepted; 200 if absent.
                      items:
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      type: array
                  required:
                  - healthCheck
                  - triggerEndpoint
                  type: object
                maxItems: 16
                type: array
              priority:
                description: 'Priority orders NodeGroups: the lower goes first.'
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              skipInitialHealthChecks:
                description: SkipInitialHealthChecks lets unhealthy nodes be replaced.
                type: boolean
              skipPreTerminationChecks:
                description: SkipPreTerminationChecks turns the preTerminationChecks
                  off.
                type: boolean
              validationOptions:
                description: ValidationOptions relax what a request demands.
                properties:
                  skipMissingNamedNodes:
                    description: SkipMissingNamedNodes passes over a named node that
                      is not in the groups, instead of failing.
                    type: boolean
                type: object
              windows:
                description: Windows, if any, are the only times at which a node's
                  replacement may begin. They apply to requests made by hand too.
                items:
                  description: Window is a recurring span of time.
                  properties:
                    duration:
                      description: Duration is how long it stays open.
                      maxLength: 32
                      pattern: ^([0-9]+([.][0-9]+)?(ms|s|m|h))+$
                      type: string
                    schedule:
                      description: Schedule is when it opens, as five cron fields.
                      maxLength: 256
                      type: string
                    timeZone:
                      description: TimeZone is a name such as Europe/Berlin; UTC if
                        absent.
                      maxLength: 64
                      type: string
                  required:
                  - duration
                  - schedule
                  type: object
                maxItems: 32
                type: array
            required:
            - cycleSettings
            - nodeSelector
            type: object
          status:
            description: NodeGroupStatus is the outcome of the last look.
            properties:
              conditions:
                description: Conditions has UpToDate.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodes:
                description: Nodes counts the selected nodes in the groups.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                maximum: 9007199254740992
                minimum: 0
                type: integer
              outdated:
                description: Outdated counts the nodes that need to be replaced.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              outdatedNodes:
                description: OutdatedNodes says why, for up to 100 of them.
                items:
                  description: OutdatedNode says why a node is outdated.
                  properties:
                    name:
                      description: Name is the name of the Node.
                      type: string
                    reason:
                      description: Reason names what differs, with both values.
                      type: string
                  required:
                  - name
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
