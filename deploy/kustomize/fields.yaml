# kustomize finds the images of `containers` and `initContainers` by itself.
images:
  - {kind: YurtAppOverrider, path: entries/items/image/imageClaim}
  - {kind: YurtAppSet, path: spec/workload/workloadTweaks/tweaks/containerImages/targetImage}

nameReference:
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/containers/env/valueFrom/configMapKeyRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/initContainers/env/valueFrom/configMapKeyRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/initContainers/envFrom/configMapRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/volumes/projected/sources/configMap/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/volumes/configMap/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/containers/env/valueFrom/configMapKeyRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/initContainers/env/valueFrom/configMapKeyRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/initContainers/envFrom/configMapRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/volumes/projected/sources/configMap/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/volumes/configMap/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/containers/env/valueFrom/configMapKeyRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/initContainers/env/valueFrom/configMapKeyRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/initContainers/envFrom/configMapRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/volumes/projected/sources/configMap/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/volumes/configMap/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/containers/env/valueFrom/configMapKeyRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/containers/envFrom/configMapRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/initContainers/env/valueFrom/configMapKeyRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/initContainers/envFrom/configMapRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/volumes/projected/sources/configMap/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/volumes/configMap/name}
  - kind: Secret
    version: v1
    fieldSpecs:
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/containers/env/valueFrom/secretKeyRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/containers/envFrom/secretRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/initContainers/env/valueFrom/secretKeyRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/initContainers/envFrom/secretRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/volumes/projected/sources/secret/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/volumes/secret/secretName}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/imagePullSecrets/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/containers/env/valueFrom/secretKeyRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/containers/envFrom/secretRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/initContainers/env/valueFrom/secretKeyRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/initContainers/envFrom/secretRef/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/volumes/projected/sources/secret/name}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/volumes/secret/secretName}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/imagePullSecrets/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/containers/env/valueFrom/secretKeyRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/containers/envFrom/secretRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/initContainers/env/valueFrom/secretKeyRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/initContainers/envFrom/secretRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/volumes/projected/sources/secret/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/volumes/secret/secretName}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/imagePullSecrets/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/containers/env/valueFrom/secretKeyRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/containers/envFrom/secretRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/initContainers/env/valueFrom/secretKeyRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/initContainers/envFrom/secretRef/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/volumes/projected/sources/secret/name}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/volumes/secret/secretName}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/imagePullSecrets/name}
  - kind: ServiceAccount
    version: v1
    fieldSpecs:
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/deploymentTemplate/spec/template/spec/serviceAccountName}
      - {kind: YurtAppDaemon, path: spec/workloadTemplate/statefulSetTemplate/spec/template/spec/serviceAccountName}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/deploymentTemplate/spec/template/spec/serviceAccountName}
      - {kind: YurtAppSet, path: spec/workload/workloadTemplate/statefulSetTemplate/spec/template/spec/serviceAccountName}
  - kind: YurtAppDaemon
    fieldSpecs:
      - {kind: YurtAppOverrider, path: subject/name}
