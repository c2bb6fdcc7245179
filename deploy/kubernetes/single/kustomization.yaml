apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../common, deployment.yaml, volume.yaml]
images:
  # Where you pushed the image.
  - {name: poolscope, newName: registry.example.com/poolscope, newTag: 0.1.0}
