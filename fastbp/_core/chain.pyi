# Only other extensions call this one, through chain.pxd.
