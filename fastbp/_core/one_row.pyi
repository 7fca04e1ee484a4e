# Only other extensions call this one, through one_row.pxd.
