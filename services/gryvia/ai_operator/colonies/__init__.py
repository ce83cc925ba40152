"""Runs a job in another Gryvia cluster, as a twin: a job of the same name there.

The twin is created suspended. Only when its uid is stored at home is it resumed, and from then on
no other is created. So whatever is lost on the way, at most one twin ever runs.
"""
