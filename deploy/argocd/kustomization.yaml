# Teaches Argo CD the health of daemons and sets. List this folder under `components` where you install Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: argocd-cm
    behavior: merge
    files:
      - resource.customizations.health.apps.openyurt.io_YurtAppDaemon=health.lua
      - resource.customizations.health.apps.openyurt.io_YurtAppSet=health.lua
