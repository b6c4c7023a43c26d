apiVersion: v2
name: sluice
description: Shared rate limits, a shared cache and per-resource locks in front of an HTTP API
type: application
version: 0.1.0
appVersion: 0.1.0
