# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gryviacolonies.gryvia.io
spec:
  group: gryvia.io
  scope: Cluster
  names:
    kind: GryviaColony
    plural: gryviacolonies
    singular: gryviacolony
    shortNames: []
    categories:
    - gryvia
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
      priority: 0
    - name: Since
      type: date
      jsonPath: .status.since
      priority: 0
    - name: Server
      type: string
      jsonPath: .status.server
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 253
          spec:
            type: object
            properties:
              kubeconfig:
                type: object
                properties:
                  secret:
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    description: A Secret in Gryvia's own namespace. The chart's `colonies.secrets` must
                      list it.
                  key:
                    type: string
                    maxLength: 253
                    pattern: ^[-._A-Za-z0-9]+$
                    description: The key that holds the kubeconfig.
                required:
                - key
                description: Where the colony's address and token are kept.
              namespaces:
                type: array
                items:
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                minItems: 1
                maxItems: 256
                description: Those that may send jobs. A job runs in the colony's namespace of the same
                  name.
            required:
            - kubeconfig
            - namespaces
          status:
            type: object
            properties:
              phase:
                enum:
                - Ready
                - Unreachable
                - Misconfigured
                type: string
              message:
                type: string
                description: The phase explained.
              since:
                type: string
                format: date-time
                description: When it came into this phase.
              server:
                type: string
                description: The address of its API server.
              closedNamespaces:
                type: array
                items:
                  type: string
                description: Those of `spec.namespaces` that the colony lacks, or gives the token no rights
                  in.
              observedGeneration:
                type: integer
            required:
            - phase
            - message
            - since
            - observedGeneration
        required:
        - spec
        description: Another Gryvia cluster. A job whose `spec.colony` names it runs there.
