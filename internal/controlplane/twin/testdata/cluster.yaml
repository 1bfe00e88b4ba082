# A partial dump: it has no Namespace, ServiceAccount, Secret or ControllerRevision.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: big, labels: {topology.kubernetes.io/zone: east}}
  status:
    allocatable: {cpu: "64", memory: 256Gi, pods: "110"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata: {name: lost}
  status:
    conditions: [{type: Ready, status: Unknown, reason: NodeStatusUnknown}]

# The old ReplicaSet differs from the new only in a value that a snapshot cuts.
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: shop, uid: web, generation: 2}
  spec:
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        serviceAccountName: web
        nodeSelector: {topology.kubernetes.io/zone: east}
        volumes: [{name: info, downwardAPI: {}}]
        containers: [{name: app, image: "web:1", env: [{name: MODE, value: new}], envFrom: [{secretRef: {name: keys}}]}]
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: web-old
    namespace: shop
    creationTimestamp: "2020-01-01T00:00:00Z"
    labels: {app: web, pod-template-hash: old}
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: web, controller: true}]
  spec:
    replicas: 0
    selector: {matchLabels: {app: web, pod-template-hash: old}}
    template:
      metadata: {labels: {app: web, pod-template-hash: old}}
      spec:
        serviceAccountName: web
        nodeSelector: {topology.kubernetes.io/zone: east}
        volumes: [{name: info, downwardAPI: {}}]
        containers: [{name: app, image: "web:1", env: [{name: MODE, value: old}], envFrom: [{secretRef: {name: keys}}]}]
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: web-new
    namespace: shop
    uid: web-new
    creationTimestamp: "2020-02-01T00:00:00Z"
    labels: {app: web, pod-template-hash: new}
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: web, controller: true}]
  spec:
    selector: {matchLabels: {app: web, pod-template-hash: new}}
    template:
      metadata: {labels: {app: web, pod-template-hash: new}}
      spec:
        serviceAccountName: web
        nodeSelector: {topology.kubernetes.io/zone: east}
        volumes: [{name: info, downwardAPI: {}}]
        containers: [{name: app, image: "web:1", env: [{name: MODE, value: new}], envFrom: [{secretRef: {name: keys}}]}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-new-1
    namespace: shop
    uid: web-pod
    labels: {app: web, pod-template-hash: new}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-new, uid: web-new, controller: true}]
  spec:
    nodeName: big
    serviceAccountName: web
    containers: [{name: app, image: "web:1", envFrom: [{secretRef: {name: keys}}]}]
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop}
  spec: {clusterIP: 10.96.0.7, selector: {app: web}, ports: [{port: 80}]}

# An operator's custom resource owns this one, and its pod crash-loops.
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: db
    namespace: shop
    uid: db
    generation: 1
    ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: db, uid: database, controller: true}]
  spec:
    selector: {matchLabels: {app: db}}
    template:
      metadata: {labels: {app: db}}
      spec:
        serviceAccountName: web
        containers: [{name: db, image: "db:1", args: [--fast]}]
  status: {replicas: 1, currentRevision: db-abc, updateRevision: db-abc}
- apiVersion: v1
  kind: Pod
  metadata:
    name: db-0
    namespace: shop
    uid: db-pod
    labels: {app: db, controller-revision-hash: db-abc, statefulset.kubernetes.io/pod-name: db-0}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: db, controller: true}]
  spec:
    nodeName: big
    containers: [{name: db, image: "db:1"}]
  status:
    phase: Running
    conditions: [{type: Ready, status: "False"}]
    containerStatuses: [{name: db, restartCount: 9, state: {waiting: {reason: CrashLoopBackOff}}}]

- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: databases.example.com}
  spec:
    group: example.com
    scope: Namespaced
    names: {kind: Database, plural: databases}
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
