"""What an ensemble needs to say how sure it is. `fastbp.auto` fits these parts."""
