package keys

import (
	"io/fs"
	"os"
)

// copyAccess does nothing: a new file inherits its folder's access list.
func copyAccess(*os.File, fs.FileInfo) error { return nil }
