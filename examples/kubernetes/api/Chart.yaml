apiVersion: v2
name: api
description: An API's own chart, with Sluice as a sidecar
version: 0.1.0
dependencies:
  - name: sluice
    version: 0.1.0
    repository: file://../../../charts/sluice
