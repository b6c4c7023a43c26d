// Package examples holds the reference policy, for the demo and the tests to run.
package examples

import _ "embed" // for go:embed

// Policy is the text of policy.yaml.
//
//go:embed policy.yaml
var Policy string
