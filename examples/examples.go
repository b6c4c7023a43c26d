// Package examples holds the example policies, for the demo and the tests to run.
package examples

import _ "embed" // for go:embed

// Policy is the text of policy.yaml.
//
//go:embed policy.yaml
var Policy string

// Outbound is the text of outbound.yaml.
//
//go:embed outbound.yaml
var Outbound string
