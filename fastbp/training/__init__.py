"""Training.

*Problems* say where derivatives come from. *Solvers* solve Levenberg-Marquardt's damped system.
*Methods* take one step. One *loop* owns stopping, validation, history, callbacks and Ctrl-C.
"""
