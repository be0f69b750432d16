apiVersion: v2
name: troupe
description: Runs Kubernetes controllers as supervised actors
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [controller, edge, openyurt, hosted-control-planes]
