---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clustercidrs.networking.x-k8s.io
spec:
  group: networking.x-k8s.io
  names:
    categories:
    - mooring
    kind: ClusterCIDR
    listKind: ClusterCIDRList
    plural: clustercidrs
    shortNames:
    - cc
    singular: clustercidr
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.perNodeHostBits
      name: HostBits
      type: integer
    - jsonPath: .spec.ipv4
      name: IPv4
      type: string
    - jsonPath: .spec.ipv6
      name: IPv6
      type: string
    - jsonPath: .status.used
      name: Used
      type: integer
    - jsonPath: .status.total
      name: Total
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: ClusterCIDR is a range from which nodes get their pod CIDRs.
          Ranges may overlap.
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
            description: ClusterCIDRSpec says which nodes get blocks of which size
              from where.
            properties:
              ipv4:
                description: IPv4 is a CIDR such as 10.244.0.0/16.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be an IPv4 CIDR such as 10.244.0.0/16, with no spaces
                    or leading zeros
                  rule: size(self) == 0 || (isCIDR(self) && cidr(self).ip().family()
                    == 4)
              ipv6:
                description: IPv6 is a CIDR such as 2001:db8::/64.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be an IPv6 CIDR such as 2001:db8::/64, with no spaces
                  rule: size(self) == 0 || (isCIDR(self) && cidr(self).ip().family()
                    == 6)
              nodeSelector:
                description: NodeSelector picks the nodes; its terms are ORed. Absent
                  means every node.
                properties:
                  nodeSelectorTerms:
                    description: Required. A list of node selector terms. The terms
                      are ORed.
                    items:
                      description: |-
                        A null or empty node selector term matches no objects. The requirements of
                        them are ANDed.
                        The TopologySelectorTerm type implements a subset of the NodeSelectorTerm.
                      properties:
                        matchExpressions:
                          description: A list of node selector requirements by node's
                            labels.
                          items:
                            description: |-
                              A node selector requirement is a selector that contains values, a key, and an operator
                              that relates the key and values.
                            properties:
                              key:
                                description: The label key that the selector applies
                                  to.
                                type: string
                              operator:
                                description: |-
                                  Represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                type: string
                              values:
                                description: |-
                                  An array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. If the operator is Gt or Lt, the values
                                  array must have a single element, which will be interpreted as an integer.
                                  This array is replaced during a strategic merge patch.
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
                        matchFields:
                          description: A list of node selector requirements by node's
                            fields.
                          items:
                            description: |-
                              A node selector requirement is a selector that contains values, a key, and an operator
                              that relates the key and values.
                            properties:
                              key:
                                description: The label key that the selector applies
                                  to.
                                type: string
                              operator:
                                description: |-
                                  Represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                type: string
                              values:
                                description: |-
                                  An array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. If the operator is Gt or Lt, the values
                                  array must have a single element, which will be interpreted as an integer.
                                  This array is replaced during a strategic merge patch.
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
                      type: object
                      x-kubernetes-map-type: atomic
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - nodeSelectorTerms
                type: object
                x-kubernetes-map-type: atomic
              perNodeHostBits:
                description: 'PerNodeHostBits is the size of a node''s block in each
                  family: 8 gives a /24 and a /120.'
                format: int32
                maximum: 128
                minimum: 4
                type: integer
            required:
            - perNodeHostBits
            type: object
            x-kubernetes-validations:
            - message: 'a ClusterCIDR''s spec cannot be changed: create another, and
                delete this one'
              rule: self == oldSelf
            - message: give ipv4, ipv6 or both
              rule: (has(self.ipv4) && size(self.ipv4) > 0) || (has(self.ipv6) &&
                size(self.ipv6) > 0)
            - message: 'perNodeHostBits does not fit in ipv4: it counts a block''s
                host bits, so 8 gives a /24'
              rule: '!has(self.ipv4) || !isCIDR(self.ipv4) || cidr(self.ipv4).ip().family()
                != 4 || self.perNodeHostBits <= 32 - cidr(self.ipv4).prefixLength()'
            - message: 'perNodeHostBits does not fit in ipv6: it counts a block''s
                host bits, so 8 gives a /120'
              rule: '!has(self.ipv6) || !isCIDR(self.ipv6) || self.perNodeHostBits
                <= 128 - cidr(self.ipv6).prefixLength()'
          status:
            description: ClusterCIDRStatus describes the family that has the fewest
              free blocks.
            properties:
              conditions:
                description: Conditions has Ready.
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
              total:
                description: Total counts the blocks. Both counts stop at 2^53, the
                  most that JSON keeps exact.
                format: int64
                maximum: 9007199254740992
                minimum: 0
                type: integer
              used:
                description: Used counts the blocks that overlap a node's, from whichever
                  range, or a Service range.
                format: int64
                maximum: 9007199254740992
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
