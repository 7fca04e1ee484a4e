# Only other extensions call this one, through stretches.pxd.
