package policy

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheckFiles(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	p, err := Parse(filepath.Join(folder, "p.yaml"), []byte(withRoutes()+"    upstream_tls: {ca: ca.pem}"), nil)
	require.NoError(t, err)
	assert.Empty(t, p.Warnings)
	assert.ErrorContains(t, p.CheckFiles(), "p.yaml:6:24: warning: ca: cannot read the file: no such file")

	require.NoError(t, os.WriteFile(filepath.Join(folder, "ca.pem"), []byte("text"), 0o600))
	assert.ErrorContains(t, p.CheckFiles(), "holds no PEM certificate")
}
