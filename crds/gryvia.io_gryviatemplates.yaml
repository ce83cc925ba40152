# Generated from the models by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gryviatemplates.gryvia.io
spec:
  group: gryvia.io
  scope: Cluster
  names:
    kind: GryviaTemplate
    plural: gryviatemplates
    singular: gryviatemplate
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
    - name: Category
      type: string
      jsonPath: .spec.category
      priority: 0
    - name: Valid
      type: string
      jsonPath: .status.conditions[?(@.type=="Valid")].status
      priority: 0
    - name: Jobs
      type: integer
      jsonPath: .status.instantiatedJobs
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Description
      type: string
      jsonPath: .spec.description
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
              category:
                type: string
                maxLength: 253
                description: Shown in the list, and the job's `type` if it is one of those. Otherwise
                  that is training.
              description:
                type: string
                maxLength: 4096
              tags:
                type: array
                items:
                  type: string
                  maxLength: 253
                maxItems: 32
              defaults:
                type: object
                properties:
                  framework:
                    type: string
                    maxLength: 253
                    description: Shown in the list, and the job's `distributed.framework` if it is one
                      of those.
                  image:
                    type: string
                    maxLength: 1024
                    description: Without it, the template is not valid.
                  command:
                    type: array
                    items:
                      type: string
                      maxLength: 131072
                    maxItems: 256
                    description: As in a job.
                  args:
                    type: array
                    items:
                      type: string
                      maxLength: 131072
                    maxItems: 1024
                    description: As in a job.
                  env:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^[ -<>-~]+$
                        value:
                          type: string
                          maxLength: 131072
                        valueFrom:
                          type: object
                          properties:
                            secretKeyRef:
                              type: object
                              properties:
                                name:
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                key:
                                  type: string
                                  maxLength: 253
                                optional:
                                  type: boolean
                              required:
                              - name
                              - key
                            configMapKeyRef:
                              type: object
                              properties:
                                name:
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                key:
                                  type: string
                                  maxLength: 253
                                optional:
                                  type: boolean
                              required:
                              - name
                              - key
                            fieldRef:
                              type: object
                              properties:
                                fieldPath:
                                  type: string
                                  minLength: 1
                                  maxLength: 4096
                                apiVersion:
                                  type: string
                                  maxLength: 253
                              required:
                              - fieldPath
                            resourceFieldRef:
                              type: object
                              properties:
                                resource:
                                  type: string
                                  maxLength: 253
                                containerName:
                                  type: string
                                  maxLength: 253
                                divisor:
                                  x-kubernetes-int-or-string: true
                                  pattern: ^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$
                                  maxLength: 32
                              required:
                              - resource
                      required:
                      - name
                      x-kubernetes-validations:
                      - rule: '!has(self.value) || self.value == '''' || !has(self.valueFrom)'
                        message: give either value or valueFrom, not both
                        fieldPath: .valueFrom
                    maxItems: 256
                    description: As in a job.
                  nodes:
                    x-kubernetes-int-or-string: true
                    description: Makes the job a gang of this many pods.
                  resources:
                    type: object
                    properties:
                      gpuType:
                        type: string
                        maxLength: 253
                        description: The job's `gpuType`.
                      gpuCount:
                        x-kubernetes-int-or-string: true
                        description: GPUs for each pod.
                      memory:
                        x-kubernetes-int-or-string: true
                        description: Requested for each pod, such as `64Gi`.
                      cpu:
                        x-kubernetes-int-or-string: true
                        description: Requested for each pod.
                description: What the job is made of. Any text here may hold `{{ .name }}`, for a parameter's
                  value.
              parameters:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z_][A-Za-z0-9_-]{0,62}$
                      description: As in `{{ .name }}` and `--set name=value`.
                    description:
                      type: string
                      maxLength: 1024
                    type:
                      enum:
                      - string
                      - integer
                      - number
                      - boolean
                      - int
                      - float
                      - bool
                      type: string
                      description: What a value must look like. It reaches the job as it was typed.
                    default:
                      x-kubernetes-preserve-unknown-fields: true
                      description: Without it, a parameter that is not given is empty.
                    required:
                      type: boolean
                      description: Whether a value must be given, if there is no default.
                    validation:
                      type: object
                      properties:
                        min:
                          type: number
                          description: The least number.
                        max:
                          type: number
                          description: The greatest number.
                        enum:
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 256
                          description: The only values allowed.
                        pattern:
                          type: string
                          maxLength: 1024
                          description: A regular expression that the whole value must match.
                  required:
                  - name
                maxItems: 64
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              instantiatedJobs:
                type: integer
                description: The stored jobs, in all namespaces, that are labelled `gryvia.io/template`
                  with its name.
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                      description: Always `Valid`.
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                description: '`Valid` says whether a job can be made of it.'
            description: Written by the ai-operator.
        required:
        - spec
        description: Reusable job defaults, for `gryvia submit --template`. Anyone signed in can read
          them.
