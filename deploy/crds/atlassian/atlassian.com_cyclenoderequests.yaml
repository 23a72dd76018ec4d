---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: cyclenoderequests.atlassian.com
spec:
  group: atlassian.com
  names:
    categories:
    - mooring
    kind: CycleNodeRequest
    listKind: CycleNodeRequestList
    plural: cyclenoderequests
    shortNames:
    - cnr
    singular: cyclenoderequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeGroupName
      name: Group
      type: string
    - jsonPath: .spec.cycleSettings.method
      name: Method
      type: string
    - jsonPath: .status.numNodesCycled
      name: Cycled
      type: integer
    - jsonPath: .status.phase
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: CycleNodeRequest asks once for nodes to be replaced.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          clusterName:
            description: ClusterName is accepted for cyclops's sake, and means nothing.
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
            description: CycleNodeRequestSpec says which nodes to replace, and how.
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
              nodeNames:
                description: NodeNames, if set, limits the request to these nodes.
                items:
                  type: string
                maxItems: 5000
                type: array
              paused:
                description: Paused begins no further node. Those under way finish.
                type: boolean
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
              selector:
                description: Selector picks among the groups' nodes.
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
            required:
            - cycleSettings
            - selector
            type: object
          status:
            description: CycleNodeRequestStatus has each step before it is taken.
            properties:
              failure:
                description: Failure is why the request is Healing or Failed, and
                  what could not be undone.
                type: string
              groupMissingSince:
                description: GroupMissingSince is set while the next node's group
                  is not listed.
                format: date-time
                type: string
              knownInstances:
                description: 'KnownInstances are the instances that cannot be a new
                  replacement: they were there before, or already replace a node.'
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              message:
                description: Message says what is going on, or what went wrong.
                type: string
              nodesAvailable:
                description: NodesAvailable are the nodes whose replacement has not
                  begun.
                items:
                  description: CycleNode is a node to be replaced.
                  properties:
                    name:
                      description: Name is the name of the Node.
                      type: string
                    nodeGroupName:
                      description: NodeGroupName is its Auto Scaling group.
                      type: string
                    providerId:
                      description: ProviderID tells it from a later Node of that name.
                      type: string
                  required:
                  - name
                  - nodeGroupName
                  - providerId
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              numNodesCycled:
                description: NumNodesCycled counts the nodes that are replaced.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              phase:
                description: Phase is Pending, Initialised, ScalingUp, CordoningNode,
                  WaitingTermination, Successful, Healing or Failed.
                type: string
              replacements:
                description: Replacements are the nodes that are being replaced now.
                items:
                  description: Replacement is the progress of one node.
                  properties:
                    address:
                      description: Address is the pool address that is handed on.
                      type: string
                    checksPassed:
                      description: ChecksPassed counts the pre-termination checks
                        that are done.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    cordonedAt:
                      description: CordonedAt starts the cycling timeout.
                      format: date-time
                      type: string
                    desiredCapacity:
                      description: DesiredCapacity is what healing is bringing the
                        group back to.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    maxSize:
                      description: MaxSize is the group's original maximum size, while
                        healing has raised it.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    movesAsked:
                      description: MovesAsked counts the step's requests for a move.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    name:
                      description: Name is the name of the Node.
                      type: string
                    newInstance:
                      description: NewInstance is the ID of the instance that replaces
                        it.
                      type: string
                    newNode:
                      description: NewNode is the name of the new instance's Node.
                      type: string
                    nodeGroupName:
                      description: NodeGroupName is its Auto Scaling group.
                      type: string
                    providerId:
                      description: ProviderID tells it from a later Node of that name.
                      type: string
                    since:
                      description: Since is when the step began.
                      format: date-time
                      type: string
                    step:
                      description: Step is what is being done.
                      type: string
                    unhealthySince:
                      description: UnhealthySince is set while a replacement that
                        has passed its checks fails them.
                      format: date-time
                      type: string
                    zone:
                      description: Zone is the zone of the old instance.
                      type: string
                  required:
                  - name
                  - nodeGroupName
                  - providerId
                  - since
                  - step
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
