# Lets `images` and generated names reach inside daemons, overriders and sets. List this folder under `components`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations:
  - fields.yaml
