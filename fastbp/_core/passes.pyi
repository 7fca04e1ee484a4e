# Only other extensions call this one, through passes.pxd.
